#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/kinds/socket_binding.h"
#include "src/host/restart/kinds/socket_datagrams.h"
#include "src/host/restart/kinds/socket_options.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// A filter has judged the unread datagrams already, and the others would change them as they are sent again.
bool comes_after_datagrams(const SocketOption& option) {
  return option.level == IPPROTO_UDP ||
         (option.level == SOL_SOCKET && (option.name == SO_ATTACH_FILTER || option.name == SO_LOCK_FILTER));
}

void apply_some_options(int fd, const Socket& saved, bool after_datagrams) {
  std::vector<SocketOption> options = saved.options;
  std::erase_if(options,
                [&](const SocketOption& each) { return comes_after_datagrams(each) != after_datagrams; });
  apply_options(fd, options);
}

Fd create(const Socket& saved) {
  Fd fd = must_open(socket(saved.domain, saved.type | SOCK_CLOEXEC, 0), "make a socket");
  apply_some_options(fd.get(), saved, false);
  if (saved.type != SOCK_DGRAM) apply_some_options(fd.get(), saved, true);
  if (saved.listening && saved.domain != AF_UNIX) allow_address_reuse(fd.get());
  return fd;
}

// If its old name is taken, it is bound to the new one. One that has none can't be reached, so any will do.
void bind_unlinked(int fd, const Socket& saved, const Restoring& restoring) {
  const std::string old_path = socket_file(saved.address, restoring);
  const bool has_old_name =
      access(old_path.c_str(), F_OK) != 0 && attempt([&] { bind_anywhere(fd, saved.address, restoring); });
  if (saved.new_path.empty())
    return has_old_name ? static_cast<void>(unlink(old_path.c_str())) : bind_address(fd, unix_address(""));
  const std::string new_path = socket_file(unix_address(saved.new_path), restoring);
  if (!has_old_name) bind_anywhere(fd, unix_address(saved.new_path), restoring);
  if (has_old_name)
    must(rename(old_path.c_str(), new_path.c_str()), "rename the socket " + printable(old_path));
  chmod(new_path.c_str(), saved.mode & ACCESSPERMS);
}

void check_socket(const Description& description, const Restoring& restoring) {
  const auto saved = decode<Socket>(description.state);
  if (!saved.new_path.empty()) has_stale_file(socket_file(unix_address(saved.new_path), restoring));
  if (saved.is_unlinked) return;
  if (is_path(unix_name(saved.address))) {
    restoring.require(parent_of(socket_file(saved.address, restoring)), "folder");
    has_stale_file(socket_file(saved.address, restoring));
  } else if (!saved.address.empty()) {
    bind_address(create(saved).get(), saved.address);
  }
  check_datagrams(saved, restoring);
}

Fd open_socket(const Description& description, Restoring& restoring) {
  const auto saved = decode<Socket>(description.state);
  Fd fd = create(saved);
  if (saved.is_unlinked) {
    bind_unlinked(fd.get(), saved, restoring);
  } else if (!saved.address.empty()) {
    bind_anywhere(fd.get(), saved.address, restoring);
    if (is_path(unix_name(saved.address)))
      chmod(socket_file(saved.address, restoring).c_str(), saved.mode & ACCESSPERMS);
  }
  if (saved.listening) must(listen(fd.get(), saved.backlog), "listen on " + address_text(saved.address));
  // This reports ENOTCONN, yet takes effect: reads then find the end, and writes get EPIPE.
  if (saved.closed) shutdown(fd.get(), SHUT_RDWR);
  return with_flags(std::move(fd), description);
}

void connect_to_peer(int fd, const Socket& saved, const Restoring& restoring) {
  if (saved.peer.empty()) return;
  const std::string peer =
      unix_name(saved.peer).starts_with('/') ? unix_address(socket_file(saved.peer, restoring)) : saved.peer;
  must(connect(fd, as_sockaddr(peer), peer.size()), "reach " + address_text(peer));
}

// A connected socket takes datagrams from its peer alone, but a unix one then takes any number of them.
void finish_socket(const Description& description, const Restoring& restoring) {
  const auto saved = decode<Socket>(description.state);
  const int fd = description.fds[0];
  const bool all_from_peer =
      std::ranges::all_of(saved.queue, [&](const Datagram& each) { return each.source == saved.peer; });
  if (all_from_peer) connect_to_peer(fd, saved, restoring);
  refill_datagrams(fd, saved);
  if (!all_from_peer) connect_to_peer(fd, saved, restoring);
  if (saved.type == SOCK_DGRAM) apply_some_options(fd, saved, true);
  shut_down(fd, saved.shut);
}

}  // namespace

const Opener kSocketOpener{KindId::socket, check_socket, open_socket, finish_socket};

}  // namespace hkc::host::files
