#include "src/host/stopped/sockets/datagrams.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <map>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"
#include "src/host/stopped/sockets/queue.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

bool is_udp_at(const Probe& probe, const Endpoint& place) {
  if (!S_ISSOCK(probe.status.st_mode) || int_option(probe.fd, SO_PROTOCOL) != IPPROTO_UDP) return false;
  const Endpoint own = Endpoint::of(local_address(probe.fd));
  if (own.port != place.port) return false;
  if (!own.is_wildcard()) return own.host == place.host;
  const bool takes_both = read_option(probe.fd, IPPROTO_IPV6, IPV6_V6ONLY) == std::string(sizeof(int), '\0');
  return own.is_ipv4() == place.is_ipv4() || (takes_both && place.is_ipv4());
}

bool is_free_address(int domain, const std::string& address) {
  const Fd trial(socket(domain, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return sys::call(SYS_bind, trial.get(), address.data(), address.size()) == 0;
}

// For Datagram::source_fd. Nothing if a restart can't send from there.
std::optional<int> find_unix_sender(const std::string& source, std::span<const Probe> all) {
  if (source.empty()) return -1;
  for (const Probe& probe : all) {
    if (S_ISSOCK(probe.status.st_mode) && local_address(probe.fd) == source &&
        int_option(probe.fd, SO_TYPE) == SOCK_DGRAM)
      return probe.fd;
  }
  return !is_path(unix_name(source)) && is_free_address(AF_UNIX, source) ? std::optional(-1) : std::nullopt;
}

// The same.
std::optional<int> find_udp_sender(const Endpoint& source, const Endpoint& own, std::span<const Probe> all) {
  const Endpoint destination = own.is_wildcard() ? Endpoint{source.host, own.port, source.scope} : own;
  // Of several sockets on one port, the kernel would choose.
  if (!source.is_local() || !destination.is_local() ||
      std::ranges::count_if(all, [&](const Probe& probe) { return is_udp_at(probe, destination); }) != 1)
    return std::nullopt;
  if (const Probe* sender = udp_socket_at(source, all)) return sender->fd;
  return is_free_address(source.domain(), source.address(source.domain())) ? std::optional(-1) : std::nullopt;
}

}  // namespace

const Probe* udp_socket_at(const Endpoint& place, std::span<const Probe> all) {
  const auto found = std::ranges::find_if(all, [&](const Probe& probe) { return is_udp_at(probe, place); });
  return found == all.end() ? nullptr : &*found;
}

Status note_datagrams(const Probe& probe, std::span<const Probe> all, Sockets policy, Socket& socket) {
  const bool may_drop = policy == Sockets::reset;
  if (may_drop && socket.domain != AF_UNIX && (poll_now(probe.fd) & POLLERR) != 0) return {};
  if (int unsent = 0;
      socket.domain != AF_UNIX && !may_drop && ioctl(probe.fd, SIOCOUTQ, &unsent) == 0 && unsent > 0)
    return refuse(probe, "a UDP socket with a datagram that it has yet to send",
                  "try again once that has gone");
  Result<std::vector<Datagram>> queue = peek_queue(probe, SOCK_DGRAM);
  if (!queue) return queue.error();
  std::map<std::string, std::optional<int>> senders;
  for (Datagram& datagram : queue.unchecked()) {
    const auto [sender, is_new] = senders.try_emplace(datagram.source);
    if (is_new && !socket.is_unlinked) {
      sender->second = socket.domain == AF_UNIX ? find_unix_sender(datagram.source, all)
                                                : find_udp_sender(Endpoint::of(datagram.source),
                                                                  Endpoint::of(socket.address), all);
    }
    if (const std::optional<int> fd = sender->second) {
      datagram.source_fd = *fd;
      socket.queue.push_back(std::move(datagram));
    } else if (!may_drop) {
      return refuse(probe,
                    compose("a socket with an unread datagram from {}, which a restart could not send again",
                            address_text(datagram.source)),
                    "try again once it is read, or set HKC_SOCKETS=reset to drop it");
    }
  }
  return {};
}

}  // namespace hkc::host::files
