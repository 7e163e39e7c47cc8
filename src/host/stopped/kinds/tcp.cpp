// TCP connections that lead nowhere else: the other end is being saved too, or was on this machine and has
// been closed. Each end is saved with the bytes that are on their way to it.
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"
#include "src/host/stopped/sockets/tcp_flow.h"

namespace hkc::host::files {
namespace {

struct Connection {
  explicit Connection(const Probe& probe)
      : state(tcp_state_of(probe.fd).tcpi_state),
        local(Endpoint::of(local_address(probe.fd))),
        remote(Endpoint::of(peer_address(probe.fd))) {}

  bool has_lost_its_peer() const {
    if (const std::optional<TcpDiagnosis> peer = diagnose_tcp(remote, local))
      return !peer->held && has_sent_its_end(peer->state);
    // The kernel forgets a closed socket after a minute. One without diagnostics doesn't find this end
    // either.
    return has_received_the_end(state) && (remote.is_loopback() || remote.host == local.host) &&
           diagnose_tcp(local, remote);
  }

  int state;
  Endpoint local;
  Endpoint remote;
};

bool is_tcp_connection(const Probe& probe, const Saving& saving) {
  if (!is_tcp(probe)) return false;
  const Connection connection(probe);
  if (connection.state == TCP_CLOSE) return unread_bytes(probe.fd) > 0 || (poll_now(probe.fd) & POLLERR) != 0;
  if (connection.remote.port == 0) return false;
  const Probe* peer = saving.socket_table.find(connection.remote, connection.local);
  return peer != nullptr ? !same_inode(peer->status, probe.status) : connection.has_lost_its_peer();
}

Error refuse_as_too_full(const Probe& probe) {
  return refuse(probe, "a TCP connection with more unread bytes than hkc can safely copy",
                "try again once some are read");
}

Result<std::string> copy_by_draining(const Probe& probe, const TcpFlow& flow) {
  constexpr int kPatienceSeconds = 300;
  if (!flow.can_refill()) return refuse_as_too_full(probe);
  std::string bytes;
  if (flow.drain(bytes) && flow.refill(bytes, kPatienceSeconds)) return bytes;
  // Both ends get ECONNRESET. The program must not read on past a gap.
  const sockaddr nowhere{AF_UNSPEC, {}};
  sys::call(SYS_connect, flow.sender, &nowhere, sizeof nowhere);
  return refuse(probe, "a TCP connection that broke while hkc copied its unread bytes", "");
}

Result<std::string> copy_incoming(const Probe& probe, const Connection& connection, const Probe* peer) {
  const TcpFlow flow{peer == nullptr ? -1 : peer->fd, probe.fd};
  // After a shutdown at either end, bytes that were taken out could not be sent again.
  const bool shut = peer == nullptr || has_sent_its_end(tcp_state_of(peer->fd).tcpi_state) ||
                    (poll_now(probe.fd) & POLLRDHUP) != 0;
  const bool arrived = has_received_the_end(connection.state) || (shut ? flow.pull_in() : flow.settle());
  if (shut && !arrived) return refuse_as_too_full(probe);
  std::optional<std::string> received = peek_received(probe.fd);
  if (!received) return refuse(probe, "a TCP connection with urgent data", "try again once that is read");
  return arrived ? std::move(*received) : copy_by_draining(probe, flow);
}

// A size that the kernel has tuned must stay the kernel's to tune.
std::vector<SocketOption> chosen_options(int fd) {
  const int locks = std::max(int_option(fd, kBufferLocks), 0);
  std::vector<SocketOption> options = read_options(fd);
  std::erase_if(options, [&](const SocketOption& option) {
    return option.level == SOL_SOCKET && ((option.name == SO_SNDBUF && (locks & kSendLock) == 0) ||
                                          (option.name == SO_RCVBUF && (locks & kReceiveLock) == 0));
  });
  return options;
}

Result<std::string> save_tcp_connection(const Probe& probe, Saving& saving) {
  if (const std::string layer = read_option(probe.fd, IPPROTO_TCP, TCP_ULP).value_or(""); !layer.empty())
    return refuse(probe,
                  compose("a TCP connection under the kernel's {}, which hkc can't save", layer.c_str()));
  if (saving.output == nullptr) return std::string();
  const Connection connection(probe);
  const Probe* peer = saving.socket_table.find(connection.remote, connection.local);
  // It may have ended since the table was made, when the last bytes were hurried along.
  if (peer != nullptr && tcp_state_of(peer->fd).tcpi_state == TCP_CLOSE &&
      !has_received_the_end(connection.state))
    return refuse(probe, "a TCP connection that is ending", "try again");
  Result<std::string> incoming = copy_incoming(probe, connection, peer);
  if (!incoming) return incoming.error();
  allow_address_reuse(probe.fd);
  const int domain = int_option(probe.fd, SO_DOMAIN);
  const bool is_reset = connection.state == TCP_CLOSE && (poll_now(probe.fd) & POLLERR) != 0;
  // A call that has failed leaves no address.
  const Endpoint local = connection.local.is_wildcard()
                             ? Endpoint::of(Endpoint().address(domain)).on_loopback()
                             : connection.local;
  return encode(TcpEnd{.peer_fd = peer == nullptr ? -1 : peer->fd,
                       .domain = domain,
                       .address = local.address(domain),
                       .peer = peer_address(probe.fd),
                       .accepted = saving.socket_table.listens_on(connection.local.port),
                       .sends_no_more = has_sent_its_end(connection.state),
                       .receives_no_more = (poll_now(probe.fd) & POLLRDHUP) != 0,
                       .incoming = std::move(incoming.unchecked()),
                       .options = chosen_options(probe.fd),
                       .is_reset = is_reset});
}

}  // namespace

const Kind kTcp{KindId::tcp, is_tcp_connection, save_tcp_connection};

}  // namespace hkc::host::files
