#include "src/host/restart/kinds/socket_binding.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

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

}  // namespace

void bind_address(int fd, std::string_view address) {
  if (bind(fd, as_sockaddr(address), address.size()) == 0) return;
  // Libraries such as gloo listen at the host's own address, and are done with that once they are connected.
  const auto bind_freely = [&] {
    const OptionOverride freely(fd, IPPROTO_IP, IP_FREEBIND, 1);
    return bind(fd, as_sockaddr(address), address.size()) == 0;
  };
  if (errno == EADDRNOTAVAIL && bind_freely()) {
    return warn_once(
        fmt::format("the program has a socket at {}, which is not an address of this machine, so nothing new "
                    "can reach it",
                    address_text(address)));
  }
  // A copy of the program may be running, under the same pid.
  if (errno != EADDRINUSE || !unix_name(address).starts_with(kDriverName)) fail_to_bind(address);
  bind_address(fd, unix_address(""));
}

std::string socket_file(std::string_view address, const Restoring& restoring) {
  const std::string_view name = unix_name(address);
  return restoring.path(name[0] == '/' ? std::string(name)
                                       : fmt::format("{}/{}", restoring.image.records.directory, name));
}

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

void bind_anywhere(int fd, std::string_view address, const Restoring& restoring) {
  if (!is_path(unix_name(address))) return bind_address(fd, address);
  const std::string path = socket_file(address, restoring);
  if (has_stale_file(path)) unlink(path.c_str());
  if (unix_name(address)[0] == '/') {
    bind_address(fd, unix_address(path));
  } else {
    const Fd here = open_file(".", O_PATH).value();
    must(fchdir(restoring.directory.get()), "enter the working directory");
    const Status bound = attempt([&] { bind_address(fd, address); });
    must(fchdir(here.get()), "leave the working directory");
    bound.value();
  }
}

}  // namespace hkc::host::files
