#include "restore/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstring>

namespace hkc::restore {

Channel::Channel(int fd) : socket_(fd) {
  const int on = 1;
  if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0) fail(os_error("cannot set up a socket"));
}

std::pair<Channel, Channel> Channel::make_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    fail(os_error("cannot make a socket pair"));
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::move_above(int lowest) {
  const int moved = fcntl(fd(), F_DUPFD_CLOEXEC, lowest);
  if (moved < 0) fail(os_error("cannot find a free descriptor").advise("raise the limit with ulimit -n"));
  socket_.reset(moved);
}

void Channel::send(Message::Kind kind, const std::string& text, int passed) const {
  std::string bytes = static_cast<char>(kind) + text;
  iovec data = {bytes.data(), bytes.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {};
  auto* rights = new (control) cmsghdr{CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  const msghdr header = {.msg_iov = &data,
                         .msg_iovlen = 1,
                         .msg_control = control,
                         .msg_controllen = passed < 0 ? 0 : sizeof control};
  sendmsg(fd(), &header, MSG_NOSIGNAL);
}

Message Channel::receive() const {
  char bytes[16384];
  iovec data = {bytes, sizeof bytes};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(int))];
  msghdr header = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  ssize_t size = 0;
  do {
    size = recvmsg(fd(), &header, MSG_CMSG_CLOEXEC);
  } while (size < 0 && errno == EINTR);
  if (size <= 0) return {};
  ucred sender = {};
  int passed = -1;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_type == SCM_CREDENTIALS) std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
    if (part->cmsg_type == SCM_RIGHTS) std::memcpy(&passed, CMSG_DATA(part), sizeof passed);
  }
  return {static_cast<Message::Kind>(bytes[0]), std::string(bytes + 1, size - 1), sender.pid, Fd(passed)};
}

}  // namespace hkc::restore
