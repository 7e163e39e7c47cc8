#include "src/base/log.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "src/sys/messages/launchers_stderr.h"

namespace hkc {
namespace {

std::atomic<LogLevel> threshold{LogLevel::info};

}  // namespace

void set_log_level(LogLevel level) { threshold = level; }

bool log_enabled(LogLevel level) { return level <= threshold.load(std::memory_order_relaxed); }

std::string printable(std::string_view text) {
  std::string safe;
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  // Terminals also obey U+0080 to U+009F, which UTF-8 writes as c2 80 to c2 9f.
  const auto starts_c1 = [&](size_t i) {
    return byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0;
  };
  for (size_t i = 0; i < text.size(); ++i) {
    if (byte(i) < 0x20 || byte(i) == 0x7f || starts_c1(i) || (i > 0 && starts_c1(i - 1))) {
      constexpr std::string_view kDigits = "0123456789abcdef";
      safe += {'\\', 'x', kDigits[byte(i) / 16], kDigits[byte(i) % 16]};
    } else {
      safe += text[i];
    }
  }
  return safe;
}

void log_line(std::string_view text) {
  const int apps_errno = errno;
  sys::write_message("hkc: " + printable(text) + "\n", [](int fd, const void* data, size_t size) {
    return static_cast<ssize_t>(TEMP_FAILURE_RETRY(write(fd, data, size)));
  });
  errno = apps_errno;
}

}  // namespace hkc
