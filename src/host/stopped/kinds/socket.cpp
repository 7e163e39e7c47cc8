// TCP, UDP and unix sockets that listen or have no peer, datagram sockets whose peer is the job's, and TCP
// and UDP sockets that are to be reset.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/datagrams.h"
#include "src/host/stopped/sockets/multicast.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

bool is_socket(const Probe& probe, const Saving&) { return S_ISSOCK(probe.status.st_mode); }

// With another of the job's sockets that is like it.
bool shares_its_address(const Probe& probe, const Socket& socket, const Saving& saving) {
  return std::ranges::any_of(saving.all, [&](const Probe& other) {
    return S_ISSOCK(other.status.st_mode) && !same_inode(other.status, probe.status) &&
           int_option(other.fd, SO_TYPE) == socket.type &&
           int_option(other.fd, SO_ACCEPTCONN) == int{socket.listening} &&
           local_address(other.fd) == socket.address;
  });
}

// The file may have been removed or renamed since, and another socket's may have its name.
Status note_socket_file(const Probe& probe, const std::string& name, uint32_t inode, const Saving& saving,
                        Socket& socket) {
  const auto is_its_file = [&](const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
    socket.mode = status.st_mode & ACCESSPERMS;
    return inode == 0 || static_cast<uint32_t>(status.st_ino) == inode;
  };
  if (is_its_file(name)) return {};
  if (name[0] != '/' && !mode_of_socket_file(name)) {
    return refuse(probe, compose("a unix socket bound to {}, which is not in the working directory", name),
                  "bind it to an absolute path");
  }
  const std::string folder = parent_of(name);
  for (const std::string& other :
       inode == 0 ? std::vector<std::string>() : names_in(folder).value_or(std::vector<std::string>())) {
    if (!is_its_file(folder + "/" + other)) continue;
    socket.is_unlinked = true;
    socket.new_path = folder + "/" + other;
    return {};
  }
  // On overlayfs, the kernel and stat() may disagree about the inode.
  socket.is_unlinked = !mode_of_socket_file(name) || shares_its_address(probe, socket, saving);
  return {};
}

// A restart takes a relative name from the root's working directory. So that of a process elsewhere becomes
// absolute.
Status note_directory(const Probe& probe, Socket& socket) {
  const std::string_view name = unix_name(socket.address);
  if (probe.directory < 0 || !is_path(name) || name[0] == '/') return {};
  const std::string directory = read_link(path_of_fd(probe.directory));
  const std::string path = compose("{}/{}", directory, name);
  if (directory == read_link("/proc/thread-self/cwd") || !mode_of_socket_file(path)) return {};
  if (path.size() >= sizeof sockaddr_un::sun_path)
    return refuse(probe, compose("a unix socket at {}, which is too long a name", path),
                  "bind it to a shorter path");
  socket.address = unix_address(path);
  return {};
}

Status note_unix(const Probe& probe, const Saving& saving, Socket& socket) {
  const UnixDiagnosis diagnosis = saving.unix_diagnoses.find(probe.status.st_ino).value_or(UnixDiagnosis{});
  if (Status noted = note_directory(probe, socket); !noted) return noted;
  if (const std::string name(unix_name(socket.address)); is_path(name)) {
    if (Status noted = note_socket_file(probe, name, diagnosis.file, saving, socket); !noted) return noted;
  }
  if (socket.type != SOCK_DGRAM) return {};
  socket.shut = diagnosis.shut;
  socket.peer = peer_address(probe.fd);
  return saving.output == nullptr ? Status() : note_datagrams(probe, saving.all, saving.sockets, socket);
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
    if (int_option(probe.fd, SO_REUSEPORT) == 0 &&
        read_option(probe.fd, SOL_SOCKET, SO_BINDTODEVICE).value_or("").empty() &&
        shares_its_address(probe, socket, saving))
      return refuse(probe, "a listener that shares its port, and has turned SO_REUSEPORT off", "leave it on");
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
  const int events = poll_now(probe.fd);
  socket.shut = ((events & POLLRDHUP) != 0 ? kNoReceiving : 0) | ((events & POLLHUP) != 0 ? kNoSending : 0);
  // That does not show SHUT_WR alone.
  if (!socket.peer.empty() && saving.output != nullptr)
    socket.shut |=
        diagnose_udp_shutdown(socket.domain, Endpoint::of(socket.address).port, probe.status.st_ino)
            .value_or(0);
  const Endpoint peer = Endpoint::of(socket.peer);
  if (!socket.peer.empty() && (!peer.is_loopback() || udp_socket_at(peer, saving.all) == nullptr)) {
    if (saving.sockets == Sockets::refuse) return refuse_connected(probe, "UDP");
    socket.address.clear();  // connect() chose it, for that machine.
    return {};
  }
  return saving.output == nullptr ? Status() : note_datagrams(probe, saving.all, saving.sockets, socket);
}

Status note_state(const Probe& probe, const Saving& saving, Socket& socket) {
  // The caller may be a process of the job that has sent its result and ended.
  if (socket.listening && saving.sockets == Sockets::refuse && has_callers(probe.fd)) {
    return refuse(probe, "a listening socket with a connection that is not yet accepted",
                  "try again once it is, or set HKC_SOCKETS=reset to drop it");
  }
  if (socket.domain == AF_UNIX) return note_unix(probe, saving, socket);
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
  if (socket.domain != AF_UNIX && socket.type == SOCK_DGRAM) add_multicast_groups(probe.fd, socket.options);
  return encode(socket);
}

}  // namespace

const Kind kSocket{KindId::socket, is_socket, save_socket};

}  // namespace hkc::host::files
