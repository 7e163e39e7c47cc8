#include "src/voting/protocol.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/sys/fd_turns.h"

namespace hkc::voting {
namespace {

struct SocketAddress {
  explicit SocketAddress(const std::string& name)
      : size(offsetof(sockaddr_un, sun_path) + 1 + name.copy(un.sun_path + 1, sizeof un.sun_path - 1)) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&un); }

  sockaddr_un un{.sun_family = AF_UNIX};
  socklen_t size;
};

// The process at the other end, if it is this user's. Anybody may use an abstract name.
std::optional<pid_t> own_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
    return std::nullopt;
  return peer.pid;
}

// Raises no SIGPIPE.
Status send_and_end(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return os_error("can't send");
    bytes.remove_prefix(sent);
  }
  shutdown(socket, SHUT_WR);
  return {};
}

}  // namespace

Orders send_report(const std::string& socket_name, const Report& report) {
  const Result<Orders> orders = attempt([&] {
    const Fd connection(sys::make_high([] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }));
    const SocketAddress address(socket_name);
    if (!connection || TEMP_FAILURE_RETRY(connect(connection.get(), address.get(), address.size)) != 0)
      fail(os_error("can't connect"));
    if (!own_peer(connection.get())) fail(error("its socket is another user's"));
    send_and_end(connection.get(), encode(report)).value();
    return decode<Orders>(read_all(connection.get()).value(), "its answer");
  });
  if (!orders) log_debug("no supervisor takes the vote: {}", orders.error().what);
  return orders ? *orders : Orders{};
}

Mailbox::Mailbox() : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  Hash key;
  if (getrandom(&key, sizeof key, 0) != sizeof key) fail(os_error("can't get random bytes"));
  name_ = "hkc-vote-" + key.hex();
  const SocketAddress address(name_);
  if (!socket_ || bind(fd(), address.get(), address.size) != 0 || listen(fd(), SOMAXCONN) != 0)
    fail(os_error("can't make a socket for the votes"));
}

std::optional<Mailbox::Letter> Mailbox::take() const {
  while (Fd connection{accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    if (const std::optional<pid_t> sender = own_peer(connection.get()))
      return Letter{std::move(connection), *sender};
  }
  return std::nullopt;
}

Result<Report> Mailbox::Letter::read() const {
  return attempt([&] {
    const std::string bytes = read_all(connection.get()).value();
    if (bytes.empty()) fail(error("the program sent no report"));
    return decode<Report>(bytes, "the program's report");
  });
}

// The supervisor will see it if the program has died.
void Mailbox::Letter::answer(const Orders& orders) const {
  static_cast<void>(send_and_end(connection.get(), encode(orders)));
}

}  // namespace hkc::voting
