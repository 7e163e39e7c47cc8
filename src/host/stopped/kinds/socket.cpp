// TCP, UDP and unix sockets that listen or have no peer, and TCP and UDP sockets that are to be reset.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

bool is_socket(const Probe& probe, const Saving&) { return S_ISSOCK(probe.status.st_mode); }

Status note_unix(const Probe& probe, Socket& socket) {
  if (socket.type == SOCK_DGRAM && (poll_now(probe.fd) & POLLIN) != 0) {
    return refuse(probe, "a unix socket with unread datagrams", "try again once they are read");
  }
  const std::string name(unix_name(socket.address));
  if (!is_path(name)) return {};
  if (struct stat status{}; stat(name.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) {
    socket.mode = status.st_mode & ACCESSPERMS;
  } else if (name[0] == '/') {
    socket.address = unix_address("");  // Unlinked, so nobody can reach it: any name will do.
  } else {
    return refuse(probe, compose("a unix socket bound to {}, which is not in the working directory", name),
                  "bind it to an absolute path");
  }
  return {};
}

bool is_calling_the_job(const Probe& probe, const Socket& socket, const Saving& saving) {
  // Unlike getpeername(), this answers during the handshake too.
  std::string address(socket.address.size(), '\0');
  socklen_t size = address.size();
  if (getsockopt(probe.fd, SOL_SOCKET, SO_PEERNAME, address.data(), &size) != 0) return false;
  const Endpoint peer = Endpoint::of(address);
  return saving.socket_table.has_callers_on(peer.port) &&
         (peer.is_loopback() || peer.host == Endpoint::of(socket.address).host);
}

Status note_tcp(const Probe& probe, const Saving& saving, Socket& socket) {
  const tcp_info info = tcp_state_of(probe.fd);
  if (info.tcpi_state == 0) return failed_to("ask for its TCP state");
  if (socket.listening) {
    socket.backlog = static_cast<int>(info.tcpi_sacked);  // That is where a listener shows it.
    if (saving.output != nullptr) allow_address_reuse(probe.fd);
    return {};
  }
  const bool connected = info.tcpi_state != TCP_CLOSE || unread_bytes(probe.fd) > 0;
  if (connected && is_calling_the_job(probe, socket, saving)) return refuse_unaccepted(probe);
  if (info.tcpi_state == TCP_SYN_SENT && saving.sockets == Sockets::refuse) return refuse_unaccepted(probe);
  if (connected && saving.sockets == Sockets::refuse && !is_launcher_channel(probe)) {
    return refuse_connected(probe, "TCP");
  }
  socket.closed = connected || (poll_now(probe.fd) & POLLRDHUP) != 0;
  if (socket.closed) socket.address.clear();
  return {};
}

Status note_udp(const Probe& probe, const Saving& saving, Socket& socket) {
  socket.peer = peer_address(probe.fd);
  if (socket.peer.empty()) return {};
  if (saving.sockets == Sockets::refuse) return refuse_connected(probe, "UDP");
  socket.address.clear();  // connect() chose it, for that machine.
  return {};
}

Status note_state(const Probe& probe, const Saving& saving, Socket& socket) {
  // The caller may be a process of the job that has sent its result and ended.
  if (socket.listening && saving.sockets == Sockets::refuse && has_callers(probe.fd)) {
    return refuse(probe, "a listening socket with a connection that is not yet accepted",
                  "try again once it is, or set HKC_SOCKETS=reset to drop it");
  }
  if (socket.domain == AF_UNIX) return note_unix(probe, socket);
  const int protocol = int_option(probe.fd, SO_PROTOCOL);
  const bool internet = socket.domain == AF_INET || socket.domain == AF_INET6;
  if (internet && socket.type == SOCK_STREAM && protocol == IPPROTO_TCP)
    return note_tcp(probe, saving, socket);
  if (internet && socket.type == SOCK_DGRAM && protocol == IPPROTO_UDP)
    return note_udp(probe, saving, socket);
  if (socket.domain < 0) return failed_to("examine the socket");
  return refuse(probe, socket.domain == AF_NETLINK
                           ? "a netlink socket, which hkc can't save"
                           : compose("a socket of family {}, type {} and protocol {}, which hkc can't save",
                                     socket.domain, socket.type, protocol));
}

Result<std::string> save_socket(const Probe& probe, Saving& saving) {
  Socket socket{.domain = int_option(probe.fd, SO_DOMAIN),
                .type = int_option(probe.fd, SO_TYPE),
                .address = local_address(probe.fd),
                .listening = int_option(probe.fd, SO_ACCEPTCONN) > 0};
  if (const Status noted = note_state(probe, saving, socket); !noted) return noted.error();
  if (saving.output == nullptr) return std::string();
  socket.options = read_options(probe.fd);
  return encode(socket);
}

}  // namespace

const Kind kSocket{KindId::socket, is_socket, save_socket};

}  // namespace hkc::host::files
