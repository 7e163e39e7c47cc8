#include <fcntl.h>
#include <sys/socket.h>

#include <climits>

#include "src/host/records/kinds.h"
#include "src/host/restart/kinds/socket_options.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

// The kernel's bits for what has been shut down.
constexpr int kNoReceiving = 1;
constexpr int kNoSending = 2;

Fd open_socket_pair(const Description& description, Restoring& restoring) {
  const auto end = decode<PairEnd>(description.state);
  std::array<Fd, 2>& ends = restoring.ends[end.id];
  if (!ends[0]) {
    std::array<int, 2> fds{};
    must(socketpair(AF_UNIX, end.type | SOCK_CLOEXEC, 0, fds.data()), "make a socket pair");
    ends = {Fd(fds[0]), Fd(fds[1])};
  }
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
  return with_flags(duplicate(ends[end.second ? 1 : 0].get()), description);
}

void finish_socket_pair(const Description& description, const Restoring&) {
  const auto end = decode<PairEnd>(description.state);
  const int fd = description.fds[0];
  apply_options(fd, end.options);
  if ((end.shut & kNoReceiving) != 0) shutdown(fd, SHUT_RD);
  if ((end.shut & kNoSending) != 0) shutdown(fd, SHUT_WR);
}

}  // namespace

const Opener kSocketPairOpener{KindId::socket_pair, nullptr, open_socket_pair, finish_socket_pair};

}  // namespace hkc::host::files
