// Taking text apart and putting it together, without printf or fmt, either of which may call malloc.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace hkc::sys {

// Each removes what it returns from the front of `text`.
std::string_view take_line(std::string_view& text);
std::string_view take_word(std::string_view& text);
// Skips blanks, and one character after the digits. Gives 0 if there are no digits.
uint64_t take_number(std::string_view& text, int base = 10);

inline uint64_t to_number(std::string_view text, int base = 10) { return take_number(text, base); }

// What follows `key` in `text`, with no leading blanks; empty if there is no `key`.
std::string_view after(std::string_view text, std::string_view key);
uint64_t number_after(std::string_view text, std::string_view key, int base = 10);

// What takes the place of a "{}" in a pattern: a string, or an integer.
class TextArgument {
 public:
  TextArgument(const std::convertible_to<std::string_view> auto& text) : text_(text) {}
  TextArgument(std::integral auto number, int base = 10)
      : digit_count_(std::to_chars(digits_.begin(), digits_.end(), number, base).ptr - digits_.begin()) {}

  std::string_view view() const {
    return digit_count_ == 0 ? text_ : std::string_view(digits_.data(), digit_count_);
  }

 private:
  std::string_view text_;
  std::array<char, 24> digits_{};
  size_t digit_count_ = 0;
};

inline TextArgument in_hex(uint64_t number) { return {number, 16}; }

// Writes as much as fits of `pattern` with its arguments, and returns the length of the whole.
size_t format_into(std::span<char> room, std::string_view pattern,
                   std::initializer_list<TextArgument> arguments);

// Formatted text in an array, such as FixedText<64>("/proc/{}/comm", pid). What does not fit is cut off.
template <size_t kRoom>
class FixedText {
 public:
  FixedText() = default;
  template <class... Args>
  explicit FixedText(std::string_view pattern, const Args&... arguments) {
    format_into(std::span(text_).first(kRoom - 1), pattern, {TextArgument(arguments)...});
  }

  const char* c_str() const { return text_.data(); }
  std::string_view view() const { return text_.data(); }

 private:
  std::array<char, kRoom> text_{};
};

}  // namespace hkc::sys
