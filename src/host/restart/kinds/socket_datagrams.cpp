#include "src/host/restart/kinds/socket_datagrams.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <climits>
#include <set>

#include "src/host/restart/kinds/socket_binding.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/endpoint.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// A socket that takes datagrams at any address gets each at the one from which it comes.
Endpoint destination_of(const Datagram& datagram, const Socket& saved) {
  const Endpoint own = Endpoint::of(saved.address);
  const Endpoint source = Endpoint::of(datagram.source);
  return own.is_wildcard() ? Endpoint{source.host, own.port, source.scope} : own;
}

bool can_travel(const Datagram& datagram, const Socket& saved) {
  return saved.domain == AF_UNIX ||
         (Endpoint::of(datagram.source).is_local() && destination_of(datagram, saved).is_local());
}

// In the place of one that has been closed.
Fd make_sender(const Datagram& datagram, const Socket& saved) {
  const Endpoint source = Endpoint::of(datagram.source);
  const int domain = saved.domain == AF_UNIX ? AF_UNIX : source.domain();
  Fd fd = must_open(socket(domain, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  set_int_option(fd.get(), SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
  if (!datagram.source.empty())
    bind_address(fd.get(), domain == AF_UNIX ? datagram.source : source.address(domain));
  return fd;
}

uint32_t dropped_datagrams(int fd) {
  std::array<uint32_t, SK_MEMINFO_VARS> counts{};
  socklen_t size = sizeof counts;
  getsockopt(fd, SOL_SOCKET, SO_MEMINFO, counts.data(), &size);
  return counts[SK_MEMINFO_DROPS];
}

}  // namespace

void check_datagrams(const Socket& saved, const Restoring& restoring) {
  std::set<std::string> sources;
  for (const Datagram& datagram : saved.queue) {
    if (!sources.insert(datagram.source).second) continue;
    if (!can_travel(datagram, saved)) {
      object_to_restart(
          restoring.options,
          error("the socket at {} had an unread datagram from {}, and this machine lacks one of "
                "those addresses",
                address_text(saved.address), address_text(datagram.source))
              .advise("restart on the old machine, or drop it with --files=cut"));
    } else if (datagram.source_fd < 0) {
      make_sender(datagram, saved);
    }
  }
}

void refill_datagrams(int fd, const Socket& saved) {
  constexpr int kSegment = 103;  // UDP_SEGMENT
  for (const Datagram& datagram : saved.queue) {
    if (!can_travel(datagram, saved)) continue;
    const Fd sender = datagram.source_fd < 0 ? make_sender(datagram, saved) : duplicate(datagram.source_fd);
    const OptionOverride uncorked(sender.get(), IPPROTO_UDP, UDP_CORK, 0);
    const OptionOverride whole(sender.get(), IPPROTO_UDP, kSegment, 0);
    const std::string target =
        saved.domain == AF_UNIX
            ? local_address(fd)
            : destination_of(datagram, saved).address(int_option(sender.get(), SO_DOMAIN));
    must(sendto(sender.get(), datagram.bytes.data(), datagram.bytes.size(), MSG_DONTWAIT, as_sockaddr(target),
                target.size()),
         "give its unread datagrams to the socket at " + address_text(saved.address));
  }
  if (!saved.queue.empty() && dropped_datagrams(fd) != 0) {
    fail(error("the socket at {} held more datagrams than one may here", address_text(saved.address))
             .advise("raise net.core.rmem_max"));
  }
}

}  // namespace hkc::host::files
