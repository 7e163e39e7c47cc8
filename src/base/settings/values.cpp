#include "src/base/settings/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <initializer_list>
#include <utility>

#include "src/base/format.h"

namespace hkc {
namespace {

template <class T>
using Named = std::pair<std::string_view, T>;

// Not faults, job control or CHLD, which the kernel sends for reasons of its own.
constexpr auto kSignals = std::to_array<Named<int>>({{"HUP", SIGHUP},
                                                     {"INT", SIGINT},
                                                     {"QUIT", SIGQUIT},
                                                     {"USR1", SIGUSR1},
                                                     {"USR2", SIGUSR2},
                                                     {"ALRM", SIGALRM},
                                                     {"TERM", SIGTERM},
                                                     {"URG", SIGURG},
                                                     {"XCPU", SIGXCPU},
                                                     {"PWR", SIGPWR},
                                                     {"WINCH", SIGWINCH}});
// The real-time signals past this one are left to hkc's own use.
constexpr int kLastRealTimeOffset = 20;

constexpr auto kMilliseconds = std::to_array<Named<double>>({{"ms", 1},
                                                             {"s", 1e3},
                                                             {"sec", 1e3},
                                                             {"secs", 1e3},
                                                             {"second", 1e3},
                                                             {"seconds", 1e3},
                                                             {"m", 6e4},
                                                             {"min", 6e4},
                                                             {"mins", 6e4},
                                                             {"minute", 6e4},
                                                             {"minutes", 6e4},
                                                             {"h", 3.6e6},
                                                             {"hr", 3.6e6},
                                                             {"hour", 3.6e6},
                                                             {"hours", 3.6e6},
                                                             {"d", 8.64e7},
                                                             {"day", 8.64e7},
                                                             {"days", 8.64e7}});
constexpr double kLongestMilliseconds = 3650 * 8.64e7;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Takes the characters in `set` off the front of `text`, and any spaces after them.
std::string_view take(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text = trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = take(text, "0123456789.");
  double number = 0;
  const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), number);
  if (problem != std::errc{} || end != digits.end()) return std::nullopt;
  return number;
}

// Slurm's [D-]HH:MM:SS. Two fields alone could be hours or minutes, so they are refused.
std::optional<double> clock_milliseconds(std::string_view text) {
  std::optional<unsigned> days = 0;
  if (const size_t dash = text.find('-'); dash != std::string_view::npos) {
    days = parse_count(text.substr(0, dash));
    text.remove_prefix(dash + 1);
  }
  const size_t first = text.find(':');
  const size_t last = text.rfind(':');
  if (first == last) return std::nullopt;
  const auto hours = parse_count(text.substr(0, first));
  const auto minutes = parse_count(text.substr(first + 1, last - first - 1));
  const auto seconds = parse_count(text.substr(last + 1));
  if (!days || !hours || !minutes || !seconds || *minutes > 59 || *seconds > 59) return std::nullopt;
  return (((*days * 24.0 + *hours) * 60 + *minutes) * 60 + *seconds) * 1000;
}

std::optional<double> unit_milliseconds(std::string_view text) {
  std::optional<double> total;
  while (!text.empty()) {
    const std::optional<double> number = take_number(text);
    if (!number) return std::nullopt;
    if (text.empty() && !total) return *number * 1000;
    const std::string_view name = take(text, "abcdefghijklmnopqrstuvwxyz");
    const auto* unit = std::ranges::find(kMilliseconds, name, &Named<double>::first);
    if (unit == kMilliseconds.end()) return std::nullopt;
    total = total.value_or(0) + *number * unit->second;
  }
  return total;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string normalised(std::string_view text) {
  std::string word(trim(text));
  // Not tolower(), which follows the app's locale.
  for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return word;
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = normalised(text);
  if (is_one_of(word, {"1", "true", "yes", "on"})) return true;
  if (is_one_of(word, {"0", "false", "no", "off"})) return false;
  return std::nullopt;
}

std::optional<unsigned> parse_count(std::string_view text) {
  text = trim(text);
  unsigned count = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
  if (problem != std::errc{} || end != text.end()) return std::nullopt;
  return count;
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const std::string word = normalised(text);
  if (is_one_of(word, {"off", "none", "never"})) return std::chrono::milliseconds(0);
  const auto total = word.find(':') == std::string::npos ? unit_milliseconds(word) : clock_milliseconds(word);
  if (!total || *total > kLongestMilliseconds || (*total > 0 && *total < 1)) return std::nullopt;
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double, std::milli>(*total));
}

std::optional<uint64_t> parse_size(std::string_view text) {
  const std::string word = normalised(text);
  if (is_one_of(word, {"off", "none", "unlimited"})) return 0;
  std::string_view rest = word;
  std::optional<double> bytes = take_number(rest);
  if (!bytes) return std::nullopt;
  if (!is_one_of(rest, {"", "b"})) {
    const size_t unit = std::string_view("kmgtp").find(rest[0]);
    if (unit == std::string_view::npos || !is_one_of(rest.substr(1), {"", "b", "ib"})) return std::nullopt;
    *bytes *= static_cast<double>(uint64_t{1024} << (10 * unit));
  }
  if (*bytes >= 0x1p63 || (*bytes > 0 && *bytes < 1)) return std::nullopt;
  return static_cast<uint64_t>(*bytes);
}

std::optional<int> parse_signal(std::string_view text) {
  std::string word = normalised(text);
  if (word.starts_with("sig")) word.erase(0, 3);
  const auto names = [&](int number) {
    return word == normalised(signal_name(number)) || word == std::to_string(number);
  };
  for (const auto& signal : kSignals) {
    if (names(signal.second)) return signal.second;
  }
  for (int number = SIGRTMIN; number <= SIGRTMIN + kLastRealTimeOffset; ++number) {
    if (names(number)) return number;
  }
  return std::nullopt;
}

std::string signal_name(int number) {
  const auto* known = std::ranges::find(kSignals, number, &Named<int>::second);
  if (known != kSignals.end()) return std::string(known->first);
  if (number < SIGRTMIN) return std::to_string(number);
  return number == SIGRTMIN ? "RTMIN" : fmt::format("RTMIN+{}", number - SIGRTMIN);
}

}  // namespace hkc
