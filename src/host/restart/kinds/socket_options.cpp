#include "src/host/restart/kinds/socket_options.h"

#include <sys/socket.h>

#include <cstring>

#include "src/base/log.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// The kernel doubles a buffer size that it is given.
std::string as_given(const SocketOption& option) {
  std::string value = option.value;
  int size = 0;
  if (option.level == SOL_SOCKET && (option.name == SO_SNDBUF || option.name == SO_RCVBUF) &&
      value.size() == sizeof size) {
    std::memcpy(&size, value.data(), sizeof size);
    size /= 2;
    std::memcpy(value.data(), &size, sizeof size);
  }
  return value;
}

}  // namespace

void apply_options(int fd, std::span<const SocketOption> options) {
  for (const SocketOption& option : options) {
    // Setting even the default may have effects, such as ending the tuning of a buffer's size.
    if (read_option(fd, option.level, option.name).value_or(option.value) == option.value) continue;
    const std::string value = as_given(option);
    if (setsockopt(fd, option.level, option.name, value.data(), value.size()) != 0) {
      log_warning("{}",
                  os_error("can't set a socket's option {} of level {}", option.name, option.level).what);
    }
  }
}

}  // namespace hkc::host::files
