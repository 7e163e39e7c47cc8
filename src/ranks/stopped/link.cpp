#include "src/ranks/stopped/link.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::ranks {
namespace {

// A control message with one descriptor.
struct Attachment {
  size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int descriptor = -1;
};
static_assert(sizeof(Attachment) == CMSG_SPACE(sizeof(int)));

// Takes as much of `count` off the front of `part` as it holds, and returns the rest.
size_t advance(iovec& part, size_t count) {
  const size_t taken = std::min(count, part.iov_len);
  part = {static_cast<char*>(part.iov_base) + taken, part.iov_len - taken};
  return count - taken;
}

}  // namespace

bool send_bytes(int socket, Verb verb, std::string_view bytes, int descriptor) noexcept {
  Heading heading{bytes.size(), verb};
  iovec parts[] = {{&heading, sizeof heading}, {const_cast<char*>(bytes.data()), bytes.size()}};
  Attachment attachment{.descriptor = descriptor};
  msghdr message{.msg_iov = parts,
                 .msg_iovlen = 2,
                 .msg_control = &attachment,
                 .msg_controllen = descriptor >= 0 ? sizeof attachment : 0};
  while (parts[0].iov_len + parts[1].iov_len != 0) {
    const long sent = sys::call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
    if (sent == -EINTR) continue;
    if (sent < 0) return false;
    advance(parts[1], advance(parts[0], sent));
    message.msg_controllen = 0;
  }
  return true;
}

bool receive_bytes(int socket, void* to, size_t size, int* descriptor) noexcept {
  for (iovec room{to, size}; room.iov_len != 0;) {
    Attachment attachment;
    msghdr message{.msg_iov = &room,
                   .msg_iovlen = 1,
                   .msg_control = &attachment,
                   .msg_controllen = descriptor != nullptr ? sizeof attachment : 0};
    const long received = sys::call(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    if (received == -EINTR) continue;
    if (received <= 0) return false;
    if (descriptor != nullptr && message.msg_controllen != 0) *descriptor = attachment.descriptor;
    advance(room, received);
  }
  return true;
}

}  // namespace hkc::ranks
