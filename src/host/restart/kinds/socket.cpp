#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/kinds/socket_options.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// NVIDIA's driver listens here, under its pid, for peers that share memory, which hkc refuses anyway.
constexpr std::string_view kDriverName{"\0cuda-uvmfd-", 12};

[[noreturn]] void fail_to_bind(std::string_view address) {
  const Error cause = os_error("can't bind the program's socket to {} again", address_text(address));
  fail(cause.os_error == EADDRINUSE ? cause.advise("end the process that has that address") : cause);
}

Fd create(const Socket& saved) {
  Fd fd = must_open(socket(saved.domain, saved.type | SOCK_CLOEXEC, 0), "make a socket");
  apply_options(fd.get(), saved.options);
  if (saved.listening && saved.domain != AF_UNIX) allow_address_reuse(fd.get());
  return fd;
}

void bind_address(int fd, std::string_view address) {
  if (bind(fd, as_sockaddr(address), address.size()) == 0) return;
  // Libraries such as gloo listen at the host's own address, and are done with that once they are connected.
  if (errno == EADDRNOTAVAIL && set_int_option(fd, IPPROTO_IP, IP_FREEBIND, 1) &&
      bind(fd, as_sockaddr(address), address.size()) == 0) {
    return warn_once(
        fmt::format("the program has a socket at {}, which is not an address of this machine, so nothing new "
                    "can reach it",
                    address_text(address)));
  }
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
    restoring.require(parent_of(file_of(saved, restoring)), "folder");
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

const Opener kSocketOpener{KindId::socket, check_socket, open_socket};

}  // namespace hkc::host::files
