#include "src/host/restart/kinds/socket_options.h"

#include <linux/filter.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "src/base/log.h"
#include "src/host/restart/restoring.h"
#include "src/host/stopped/sockets/address.h"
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

void attach_filter(int fd, std::string code) {
  const sock_fprog program{static_cast<uint16_t>(code.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(code.data())};
  must(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program), "give a socket its filter");
}

// Where the interface is missing, the kernel chooses one.
void join_group(int fd, const SocketOption& option) {
  require_sound(option.value.size() >= IF_NAMESIZE + GROUP_FILTER_SIZE(0));
  const std::string name = option.value.substr(0, IF_NAMESIZE);
  std::string filter = option.value.substr(IF_NAMESIZE);
  const uint32_t index = if_nametoindex(name.c_str());
  std::memcpy(filter.data(), &index, sizeof index);
  const auto start = address_as<group_filter>(filter);
  const group_req request{index, start.gf_group};
  if (setsockopt(fd, option.level, MCAST_JOIN_GROUP, &request, sizeof request) != 0 ||
      (start.gf_numsrc != 0 &&
       setsockopt(fd, option.level, MCAST_MSFILTER, filter.data(), filter.size()) != 0))
    fail(os_error("can't join the program's multicast group on {} again", printable(name.c_str())));
}

}  // namespace

void shut_down(int fd, int shut) {
  if ((shut & kNoReceiving) != 0) shutdown(fd, SHUT_RD);
  if ((shut & kNoSending) != 0) shutdown(fd, SHUT_WR);
}

void apply_options(int fd, std::span<const SocketOption> options) {
  for (const SocketOption& option : options) {
    if (option.level == SOL_SOCKET && option.name == SO_ATTACH_FILTER) {
      attach_filter(fd, option.value);
      continue;
    }
    if ((option.level == IPPROTO_IP || option.level == IPPROTO_IPV6) && option.name == MCAST_MSFILTER) {
      join_group(fd, option);
      continue;
    }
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
