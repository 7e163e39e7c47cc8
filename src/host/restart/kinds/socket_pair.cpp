#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>

#include "src/host/records/kinds.h"
#include "src/host/restart/kinds/socket_binding.h"
#include "src/host/restart/kinds/socket_options.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"

namespace hkc::host::files {
namespace {

// By PairEnd::second. An end that has been closed has no name.
using PairEnds = std::array<PairEnd, 2>;

// Through a listener that lives for a moment, before the program's own has the name.
std::array<Fd, 2> connect_by_name(const PairEnds& ends, const Restoring& restoring) {
  const int side = ends[0].is_accepted || ends[1].address.empty() ? 0 : 1;
  const PairEnd& server = ends[side];
  const PairEnd& client = ends[1 - side];
  const auto make = [&] {
    return must_open(socket(AF_UNIX, server.type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
  };
  const Fd listener = make();
  std::array<Fd, 2> fds;
  const int caller = (fds[1 - side] = make()).get();
  if (!client.address.empty()) bind_anywhere(caller, client.address, restoring);
  const std::string file = is_path(unix_name(server.address)) ? socket_file(server.address, restoring) : "";
  const bool had_file = !file.empty() && has_stale_file(file);
  bind_anywhere(listener.get(), server.address, restoring);
  // The whole path of a relative name may be too long for an address.
  const Fd place(::open(file.c_str(), O_PATH | O_CLOEXEC));
  const std::string target = place ? unix_address(path_of_fd(place.get())) : server.address;
  if (place && !had_file) unlink(file.c_str());
  // With no backlog, nobody else's call can be waiting beside this one.
  must(listen(listener.get(), 0), "listen");
  must(connect(caller, as_sockaddr(target), target.size()), "connect");
  fds[side] = must_open(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept a connection");
  return fds;
}

void make_named_connections(Restoring& restoring) {
  std::map<uint64_t, PairEnds> pairs;
  for (const Description& description : restoring.image.records.descriptions) {
    if (description.kind != KindId::socket_pair) continue;
    auto end = decode<PairEnd>(description.state);
    if (!end.address.empty()) pairs[end.id][end.second ? 1 : 0] = std::move(end);
  }
  for (const auto& pair : pairs) {
    const Status made =
        attempt([&] { restoring.ends[pair.first] = connect_by_name(pair.second, restoring); });
    if (!made) warn_once("a unix connection comes back without its name: " + made.error().what);
  }
}

Fd open_socket_pair(const Description& description, Restoring& restoring) {
  const auto end = decode<PairEnd>(description.state);
  std::array<Fd, 2>& ends = restoring.ends[end.id];
  if (!ends[0]) {
    std::array<int, 2> fds{};
    must(socketpair(AF_UNIX, end.type | SOCK_CLOEXEC, 0, fds.data()), "make a socket pair");
    ends = {Fd(fds[0]), Fd(fds[1])};
  }
  const int receiver = ends[end.second ? 1 : 0].get();
  for (const SocketOption& option : end.options) {
    if (option.level == SOL_SOCKET && option.name == SO_PASSCRED) apply_options(receiver, {&option, 1});
  }
  // The other end is about to be closed, with this unread.
  if (end.is_reset) must(send(receiver, "", 1, MSG_DONTWAIT), "reset a socket pair");
  // The queue may have been fuller than the sender's limit allows from empty. finish_socket_pair() puts the
  // limit back.
  const int sender = ends[end.second ? 0 : 1].get();
  const int most = INT_MAX / 2;
  if (!end.queue.empty()) setsockopt(sender, SOL_SOCKET, SO_SNDBUF, &most, sizeof most);
  for (const std::string& message : end.queue) {
    const long sent =
        must(send(sender, message.data(), message.size(), MSG_DONTWAIT), "refill a socket pair");
    if (static_cast<size_t>(sent) != message.size()) {
      fail(error("a socket pair held more than one may here").advise("raise net.core.wmem_max"));
    }
  }
  return with_flags(duplicate(receiver), description);
}

void finish_socket_pair(const Description& description, const Restoring&) {
  const auto end = decode<PairEnd>(description.state);
  const int fd = description.fds[0];
  apply_options(fd, end.options);
  shut_down(fd, end.shut);
}

}  // namespace

const Opener kSocketPairOpener{KindId::socket_pair, nullptr, open_socket_pair, finish_socket_pair,
                               make_named_connections};

}  // namespace hkc::host::files
