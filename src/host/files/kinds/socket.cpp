// TCP, UDP and unix sockets that listen or have no peer, and TCP and UDP sockets that are to be reset.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/kinds/socket_address.h"
#include "src/host/files/kinds/socket_options.h"
#include "src/host/files/system.h"

namespace hkc::host::files {
namespace {

// NVIDIA's driver listens here, under its pid, for peers that share memory, which hkc refuses anyway.
constexpr std::string_view kDriverName{"\0cuda-uvmfd-", 12};

struct Socket {
  int domain = 0;
  int type = 0;
  std::string address;  // Empty: not bound.
  uint32_t mode = 0;    // Of a unix socket's file.
  bool listening = false;
  int backlog = SOMAXCONN;
  bool closed = false;  // A TCP connection that has ended, or is to.
  std::string peer;     // Of a UDP socket.
  std::vector<SocketOption> options;

  void fields(auto& io) { io(domain, type, address, mode, listening, backlog, closed, peer, options); }
};

bool is_socket(const Probe& probe, const Saving&) { return S_ISSOCK(probe.status.st_mode); }

bool is_path(std::string_view name) { return !name.empty() && name[0] != '\0'; }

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
    return refuse(probe,
                  fmt::format("a unix socket bound to {}, which is not in the working directory", name),
                  "bind it to an absolute path");
  }
  return {};
}

Status note_tcp(const Probe& probe, const Saving& saving, Socket& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(probe.fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
    return failed_to("ask for its TCP state");
  if (socket.listening) {
    socket.backlog = static_cast<int>(info.tcpi_sacked);  // That is where a listener shows it.
    return {};
  }
  const bool connected = info.tcpi_state != TCP_CLOSE || unread_bytes(probe.fd) > 0;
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
  if (socket.domain == AF_UNIX) return note_unix(probe, socket);
  const int protocol = int_option(probe.fd, SO_PROTOCOL);
  const bool internet = socket.domain == AF_INET || socket.domain == AF_INET6;
  if (internet && socket.type == SOCK_STREAM && protocol == IPPROTO_TCP)
    return note_tcp(probe, saving, socket);
  if (internet && socket.type == SOCK_DGRAM && protocol == IPPROTO_UDP)
    return note_udp(probe, saving, socket);
  if (socket.domain < 0) return failed_to("examine the socket");
  return refuse(probe,
                socket.domain == AF_NETLINK
                    ? "a netlink socket, which hkc can't save"
                    : fmt::format("a socket of family {}, type {} and protocol {}, which hkc can't save",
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

[[noreturn]] void fail_to_bind(std::string_view address) {
  const Error cause = os_error("can't bind the program's socket to {} again", address_text(address));
  fail(cause.os_error == EADDRINUSE ? cause.advise("end the process that has that address") : cause);
}

Fd create(const Socket& saved) {
  Fd fd = must_open(socket(saved.domain, saved.type | SOCK_CLOEXEC, 0), "make a socket");
  apply_options(fd.get(), saved.options);
  return fd;
}

void bind_address(int fd, std::string_view address) {
  if (bind(fd, as_sockaddr(address), address.size()) == 0) return;
  // A copy of the program may be running, under the same pid.
  if (errno != EADDRINUSE || !unix_name(address).starts_with(kDriverName)) fail_to_bind(address);
  bind_address(fd, unix_address(""));
}

// Where the socket's file goes. A relative name is taken from the program's working directory.
std::string file_of(const Socket& saved, const Restoring& restoring) {
  const std::string_view name = unix_name(saved.address);
  return restoring.path(name[0] == '/' ? std::string(name)
                                       : fmt::format("{}/{}", restoring.image.records.directory, name));
}

// Whether a dead socket's file is in the way. Fails if anything else is.
bool has_stale_file(const std::string& path) {
  const Fd file(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return false;
  // A datagram socket's connect() tells, and a live listener sees nothing of it.
  const Fd trial = must_open(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  const std::string address = unix_address(path_of_fd(file.get()));
  if (S_ISSOCK(status.st_mode) && connect(trial.get(), as_sockaddr(address), address.size()) != 0 &&
      errno == ECONNREFUSED) {
    return true;
  }
  errno = EADDRINUSE;
  fail_to_bind(unix_address(path));
}

void bind_file(int fd, const Socket& saved, const Restoring& restoring) {
  const std::string path = file_of(saved, restoring);
  if (has_stale_file(path)) unlink(path.c_str());
  if (unix_name(saved.address)[0] == '/') {
    bind_address(fd, unix_address(path));
  } else {
    const Fd here = open_file(".", O_PATH).value();
    must(fchdir(restoring.directory.get()), "enter the working directory");
    bind_address(fd, saved.address);
    must(fchdir(here.get()), "leave the working directory");
  }
  chmod(path.c_str(), saved.mode & ACCESSPERMS);
}

void check_socket(const Description& description, const Restoring& restoring) {
  const auto saved = decode<Socket>(description.state);
  if (is_path(unix_name(saved.address))) {
    require_path(parent_of(file_of(saved, restoring)), "folder");
    has_stale_file(file_of(saved, restoring));
  } else if (!saved.address.empty()) {
    bind_address(create(saved).get(), saved.address);
  }
}

Fd open_socket(const Description& description, Restoring& restoring) {
  const auto saved = decode<Socket>(description.state);
  Fd fd = create(saved);
  if (is_path(unix_name(saved.address))) {
    bind_file(fd.get(), saved, restoring);
  } else if (!saved.address.empty()) {
    bind_address(fd.get(), saved.address);
  }
  if (saved.listening) must(listen(fd.get(), saved.backlog), "listen on " + address_text(saved.address));
  // This reports ENOTCONN, yet takes effect: reads then find the end, and writes get EPIPE.
  if (saved.closed) shutdown(fd.get(), SHUT_RDWR);
  if (!saved.peer.empty()) {
    must(connect(fd.get(), as_sockaddr(saved.peer), saved.peer.size()), "reach " + address_text(saved.peer));
  }
  return with_flags(std::move(fd), description);
}

}  // namespace

const Kind kSocket{KindId::socket, is_socket, save_socket, check_socket, open_socket};

}  // namespace hkc::host::files
