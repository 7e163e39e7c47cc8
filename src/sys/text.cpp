#include "src/sys/text.h"

namespace hkc::sys {
namespace {

void skip_blanks(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace

std::string_view take_line(std::string_view& text) { return take_until(text, '\n'); }

std::string_view take_word(std::string_view& text) {
  skip_blanks(text);
  const std::string_view word = take_until(text, ' ');
  skip_blanks(text);
  return word;
}

uint64_t take_number(std::string_view& text, int base) {
  skip_blanks(text);
  uint64_t value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value, base).ptr;
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return value;
}

std::string_view after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + key.size());
  skip_blanks(text);
  return text;
}

uint64_t number_after(std::string_view text, std::string_view key, int base) {
  text = after(text, key);
  return take_number(text, base);
}

size_t format_into(std::span<char> room, std::string_view pattern,
                   std::initializer_list<TextArgument> arguments) {
  size_t length = 0;
  const auto put = [&](std::string_view part) {
    if (length < room.size()) part.copy(&room[length], room.size() - length);
    length += part.size();
  };
  for (const TextArgument& argument : arguments) {
    const size_t place = pattern.find("{}");
    if (place == std::string_view::npos) break;
    put(pattern.substr(0, place));
    put(argument.view());
    pattern.remove_prefix(place + 2);
  }
  put(pattern);
  return length;
}

}  // namespace hkc::sys
