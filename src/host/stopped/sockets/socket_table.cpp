#include "src/host/stopped/sockets/socket_table.h"

#include <netinet/in.h>
#include <poll.h>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {

bool is_tcp(const Probe& probe) {
  if (!S_ISSOCK(probe.status.st_mode)) return false;
  const int domain = int_option(probe.fd, SO_DOMAIN);
  return (domain == AF_INET || domain == AF_INET6) && int_option(probe.fd, SO_TYPE) == SOCK_STREAM &&
         int_option(probe.fd, SO_PROTOCOL) == IPPROTO_TCP;
}

tcp_info tcp_state_of(int fd) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

// A unix listener that has been shut down is readable for ever.
bool has_callers(int listener) { return (poll_now(listener) & (POLLIN | POLLRDHUP)) == POLLIN; }

SocketTable::SocketTable(std::span<const Probe> all) {
  for (const Probe& probe : all) {
    if (!S_ISSOCK(probe.status.st_mode)) continue;
    const std::string local = local_address(probe.fd);
    const bool listening = int_option(probe.fd, SO_ACCEPTCONN) > 0;
    if (!is_tcp(probe)) {
      if (listening && has_callers(probe.fd)) called_.insert(local);
    } else if (listening) {
      listeners_[Endpoint::of(local).port] |= has_callers(probe.fd);
    } else if (const std::string peer = peer_address(probe.fd); !peer.empty()) {
      connections_.try_emplace({Endpoint::of(local), Endpoint::of(peer)}, &probe);
    }
  }
}

const Probe* SocketTable::find(const Endpoint& local, const Endpoint& remote) const {
  const auto found = connections_.find({local, remote});
  return found == connections_.end() ? nullptr : found->second;
}

}  // namespace hkc::host::files
