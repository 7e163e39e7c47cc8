// Connections are made before the program's listeners, each through a listener of its own that lives for a
// moment. So an accepted end gets its old port back, which it shares with the program's listener.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <optional>

#include "src/host/records/kinds.h"
#include "src/host/restart/kinds/socket_options.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/endpoint.h"
#include "src/host/stopped/sockets/options.h"
#include "src/host/stopped/sockets/tcp_flow.h"

namespace hkc::host::files {
namespace {

// The client's end, and then the server's.
using TcpEnds = std::array<TcpEnd, 2>;
using TcpSockets = std::array<Fd, 2>;

// Empty if the address can't be had.
Fd bound_tcp_socket(const TcpEnd& end, const Endpoint& place) {
  Fd fd = must_open(socket(end.domain, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  // The window that the handshake offers depends on this one.
  for (const SocketOption& option : end.options) {
    if (option.level == SOL_SOCKET && option.name == SO_RCVBUF) apply_options(fd.get(), {&option, 1});
  }
  if (end.domain == AF_INET6) set_int_option(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, place.is_ipv4() ? 0 : 1);
  allow_address_reuse(fd.get());
  const std::string address = place.address(end.domain);
  return bind(fd.get(), as_sockaddr(address), address.size()) == 0 ? std::move(fd) : Fd();
}

std::optional<TcpSockets> connect_at(const TcpEnds& ends, const Endpoint& client_place,
                                     const Endpoint& server_place, int patience_ms) {
  const Fd listener = bound_tcp_socket(ends[1], server_place);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) return std::nullopt;
  Fd client = bound_tcp_socket(ends[0], client_place);
  if (!client) return std::nullopt;
  const std::string target = Endpoint::of(local_address(listener.get())).address(ends[0].domain);
  if (connect(client.get(), as_sockaddr(target), target.size()) != 0 && errno != EINPROGRESS)
    return std::nullopt;
  for (pollfd waiting{listener.get(), POLLIN, 0}; poll(&waiting, 1, patience_ms) > 0;) {
    Fd server = must_open(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a connection");
    // Anybody may call at that port.
    if (Endpoint::of(peer_address(server.get())) == Endpoint::of(local_address(client.get())))
      return TcpSockets{std::move(client), std::move(server)};
  }
  return std::nullopt;
}

// Keeps as much of the old addresses as this machine allows.
TcpSockets connect_ends(const TcpEnds& ends) {
  constexpr int kBriefMs = 50;
  constexpr int kPatientMs = 20'000;
  const Endpoint client = Endpoint::of(ends[0].address);
  const Endpoint server = Endpoint::of(ends[1].address);
  for (const auto& [from, to] : {std::pair(client, server), {client.on_loopback(), server.on_loopback()}}) {
    if (auto made = connect_at(ends, from, to, kBriefMs)) return std::move(*made);
    if (auto made = connect_at(ends, from.on_any_port(), to, kBriefMs)) return std::move(*made);
    if (auto made =
            connect_at(ends, from.on_any_port(), to.on_any_port(), to.is_loopback() ? kPatientMs : kBriefMs))
      return std::move(*made);
  }
  fail(os_error("can't make the program's connection to {} again", address_text(ends[1].address)));
}

void refill_end(const TcpEnd& end, const TcpFlow& flow) {
  constexpr int kPatienceSeconds = 5;
  if (end.incoming.empty()) return;
  // A connection that has carried nothing yet allows the largest buffer.
  if (constexpr size_t kAlwaysFits = 64 << 10;
      end.incoming.size() > kAlwaysFits && int_option(flow.receiver, kBufferLocks) <= kSendLock)
    grow_receive_buffer(flow.receiver, end.incoming.size());
  const bool sent = flow.refill(end.incoming, kPatienceSeconds);
  // What had arrived before a shutdown must have arrived before it is repeated. The second try
  // outlasts a retransmission.
  if (!sent || (end.receives_no_more && !flow.pull_in() && !flow.pull_in())) {
    fail(error("a TCP connection held {} unread bytes, more than one may here", end.incoming.size())
             .advise("raise the last figure of net.ipv4.tcp_rmem"));
  }
  flow.settle();
}

// Stands in for an end that had been closed.
TcpEnd closed_peer_of(const TcpEnd& end) {
  const std::string address =
      end.peer.empty() ? Endpoint::of(end.address).on_any_port().address(end.domain) : end.peer;
  return {.domain = end.domain, .address = address, .sends_no_more = true};
}

void make_tcp_connections(Restoring& restoring) {
  std::map<int, TcpEnd> saved;
  for (const Description& description : restoring.image.records.descriptions) {
    if (description.kind == KindId::tcp) saved[description.fds.at(0)] = decode<TcpEnd>(description.state);
  }
  while (!saved.empty()) {
    auto first = saved.extract(saved.begin());
    auto second = saved.extract(first.mapped().peer_fd);
    std::array numbers{first.key(), second ? second.key() : -1};
    TcpEnd other = second ? std::move(second.mapped()) : closed_peer_of(first.mapped());
    TcpEnds ends{std::move(first.mapped()), std::move(other)};
    if (ends[0].accepted) {
      std::swap(ends[0], ends[1]);
      std::swap(numbers[0], numbers[1]);
    }
    TcpSockets sockets = connect_ends(ends);
    for (const int side : {0, 1}) refill_end(ends[side], {sockets[1 - side].get(), sockets[side].get()});
    for (const int side : {0, 1}) {
      // This one can't be set once a socket is bound.
      std::erase_if(ends[side].options, [](const SocketOption& option) {
        return (option.level == IPPROTO_IPV6 && option.name == IPV6_V6ONLY) ||
               (option.level == SOL_SOCKET && option.name == SO_RCVBUF);
      });
      const int fd = sockets[side].get();
      apply_options(fd, ends[side].options);
      if (const linger abruptly{1, 0}; ends[1 - side].is_reset) {
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
      } else if (!ends[side].is_reset) {
        if (ends[side].sends_no_more) shutdown(fd, SHUT_WR);
        if (ends[side].receives_no_more && !ends[1 - side].sends_no_more) shutdown(fd, SHUT_RD);
      }
      if (numbers[side] >= 0) restoring.ends[numbers[side]][0] = std::move(sockets[side]);
    }
  }
}

Fd open_tcp(const Description& description, Restoring& restoring) {
  return with_flags(std::move(restoring.ends[description.fds[0]][0]), description);
}

}  // namespace

const Opener kTcpOpener{KindId::tcp, nullptr, open_tcp, nullptr, make_tcp_connections};

}  // namespace hkc::host::files
