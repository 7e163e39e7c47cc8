// Takes a line of the journal apart. It fail()s on a field that is not what it is read as.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::audit {

class Fields {
 public:
  explicit Fields(std::string_view line) : line_(line), rest_(line) {}

  bool at_end() const { return rest_.empty(); }

  std::string text() {
    const std::string_view field = rest_.substr(0, rest_.find('\t'));
    rest_.remove_prefix(std::min(field.size() + 1, rest_.size()));
    return std::string(field);
  }

  uint64_t number() {
    const std::string field = text();
    const char* end = field.data() + field.size();
    uint64_t value = 0;
    const auto [stop, problem] = std::from_chars(field.data(), end, value);
    if (problem != std::errc() || stop != end) refuse();
    return value;
  }

  template <class Enum>
  Enum one_of(std::span<const std::string_view> words) {
    const auto found = std::ranges::find(words, text());
    if (found == words.end()) refuse();
    return static_cast<Enum>(found - words.begin());
  }

  [[noreturn]] void refuse() const { fail(error("can't read the audit's record '{}'", line_)); }

 private:
  std::string_view line_;
  std::string_view rest_;
};

}  // namespace hkc::audit
