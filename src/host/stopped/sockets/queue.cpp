#include "src/host/stopped/sockets/queue.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"
#include "src/sys/job_mark.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

// The kernel shows an empty message to only one peek, so the next checkpoint would silently miss it. Another
// process may take that checkpoint. So the socket itself is marked, by an option that it has no use for.
struct EmptyMessageMark {
  int option;
  int marked;
  int unmarked;
};

EmptyMessageMark mark_for(int fd) {
  return int_option(fd, SO_DOMAIN) == AF_UNIX ? EmptyMessageMark{SO_PRIORITY, 5, 0}
                                              : EmptyMessageMark{SO_RCVLOWAT, 0x686b63, 1};
}

// A restart sends all messages from the root.
bool names_another_sender(const msghdr& message) {
  if (message.msg_controllen < CMSG_LEN(sizeof(ucred))) return false;
  ucred sender{};
  std::memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof sender);
  return sender.pid != 0 && sender.pid != sys::own_pid() && !sys::JobMark::own().is_root(sender.pid);
}

// Peeks at each message in turn; the socket's peek offset must be on.
Result<std::vector<Datagram>> peek_messages(const Probe& probe, int type) {
  int waiting = unread_bytes(probe.fd);
  const bool at_end = type != SOCK_DGRAM && (poll_now(probe.fd) & POLLRDHUP) != 0;
  const bool is_unix = int_option(probe.fd, SO_DOMAIN) == AF_UNIX;
  const bool credentials = is_unix && int_option(probe.fd, SO_PASSCRED) > 0;
  const EmptyMessageMark mark = mark_for(probe.fd);
  std::vector<Datagram> queue;
  std::string piece(64 << 10, '\0');
  for (bool continued = false; !((at_end || type == SOCK_STREAM) && waiting <= 0);) {
    iovec data{piece.data(), piece.size()};
    sockaddr_storage source{};
    // No room for descriptors, so that none is installed here.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{&source, sizeof source, &data, 1, control.data(), credentials ? control.size() : 0};
    const long size = sys::call(SYS_recvmsg, probe.fd, &message, MSG_PEEK | MSG_DONTWAIT);
    if (size == -EAGAIN) break;
    if (size < 0) return errno = static_cast<int>(-size), failed_to("copy what the socket holds");
    if (size == 0 && type == SOCK_STREAM) break;
    if (size == 0) set_int_option(probe.fd, SOL_SOCKET, mark.option, mark.marked);
    if (is_unix && (message.msg_flags & MSG_CTRUNC) != 0) {
      return refuse(probe, "a socket with descriptors on their way through it",
                    "try again once they have arrived");
    }
    if (credentials && names_another_sender(message))
      return refuse(probe, "a socket with another process's credentials in its queue",
                    "try again once they are read");
    if (!continued) queue.push_back({"", {reinterpret_cast<const char*>(&source), message.msg_namelen}});
    queue.back().bytes.append(piece.data(), size);
    continued = type == SOCK_STREAM || (message.msg_flags & MSG_TRUNC) != 0;
    waiting -= static_cast<int>(size);
  }
  return queue;
}

}  // namespace

Result<std::vector<Datagram>> peek_queue(const Probe& probe, int type) {
  const int events = poll_now(probe.fd);
  const EmptyMessageMark mark = mark_for(probe.fd);
  const bool hides = int_option(probe.fd, mark.option) == mark.marked;
  const bool drained = type != SOCK_DGRAM && (events & POLLHUP) != 0 && unread_bytes(probe.fd) == 0;
  // Peeking past the data would take the pending error from the app, and a restart would lose it.
  if ((events & POLLERR) != 0 && type != SOCK_STREAM && !drained)
    return refuse(probe, "a socket with an error waiting", "try again once the program has seen it");
  if ((events & POLLIN) == 0 || drained) {
    if (hides) set_int_option(probe.fd, SOL_SOCKET, mark.option, mark.unmarked);
    return std::vector<Datagram>();
  }
  if (hides && type != SOCK_STREAM) {
    return refuse(probe, "a socket that may still hold an empty message", "try again once its queue is read");
  }
  const int before = int_option(probe.fd, SO_PEEK_OFF);
  if (!set_int_option(probe.fd, SOL_SOCKET, SO_PEEK_OFF, 0)) return failed_to("peek");
  Result<std::vector<Datagram>> queue = peek_messages(probe, type);
  set_int_option(probe.fd, SOL_SOCKET, SO_PEEK_OFF, before);
  return queue;
}

}  // namespace hkc::host::files
