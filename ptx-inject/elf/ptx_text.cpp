#include "ptx-inject/elf/ptx_text.h"

namespace hkc::ptx {
namespace {

// Only comments and file names hold anything but ASCII, so the rest may become '?'.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const char low = bytes[at + (big_endian ? 1 : 0)];
    const char high = bytes[at + (big_endian ? 0 : 1)];
    text += high == 0 && (low & 0x80) == 0 ? low : '?';
  }
  return text;
}

bool is_unmarked_utf16(std::string_view file) {
  return file.size() >= 4 && (file[0] == 0) != (file[1] == 0) && (file[0] == 0) == (file[2] == 0) &&
         (file[1] == 0) == (file[3] == 0);
}

void decode_in_place(std::string& text) {
  const std::string_view file = text;
  if (file.starts_with("\xef\xbb\xbf")) {
    text.erase(0, 3);
  } else if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff")) {
    text = from_utf16(file.substr(2), file[0] == '\xfe');
  } else if (is_unmarked_utf16(file)) {
    text = from_utf16(file, file[0] == 0);
  }
}

}  // namespace

Result<std::string> plain_text(std::string text) {
  decode_in_place(text);
  text.resize(text.find_last_not_of(std::string_view("\0\x1a \t\r\n", 6)) + 1);  // npos wraps to 0.
  if (text.empty()) return error("it is empty");
  if (const size_t nul = text.find('\0'); nul != std::string::npos) {
    return error("it is not a program, library, object, fatbin or cubin, nor text: byte {} is NUL", nul);
  }
  text += '\n';
  for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

}  // namespace hkc::ptx
