// Values as people type them: letter case and surrounding spaces do not matter. Nothing means a bad value.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hkc {

std::string_view trim(std::string_view text);
// Trimmed and in lower case.
std::string normalised(std::string_view text);

std::optional<bool> parse_switch(std::string_view text);
std::optional<unsigned> parse_count(std::string_view text);
// "90", "0.5s", "250ms", "1h 30m", "2d", "01:30:00", "1-12:00:00". "off" is 0.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);
// "4096", "1.5G", "200 GiB"; units are powers of 1024. "none" is 0.
std::optional<uint64_t> parse_size(std::string_view text);
// "USR1", "SIGTERM", "RTMIN+2", "10", of the signals that can stand for a request.
std::optional<int> parse_signal(std::string_view text);

// "USR1", "RTMIN+2".
std::string signal_name(int number);

}  // namespace hkc
