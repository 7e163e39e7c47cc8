#include "src/group/steps/frame.h"

#include <sys/socket.h>

#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::group {
namespace {

bool transfer_exactly(long number, int socket, const void* data, size_t size, int flags) {
  for (size_t done = 0; done < size;) {
    const long moved =
        sys::call(number, socket, static_cast<const char*>(data) + done, size - done, flags, 0, 0);
    if (moved == -EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

bool send_frame(int socket, FrameKind kind, std::string_view bytes) noexcept {
  const FrameHead head{kind, static_cast<uint32_t>(bytes.size())};
  return transfer_exactly(SYS_sendto, socket, &head, sizeof head, MSG_NOSIGNAL) &&
         transfer_exactly(SYS_sendto, socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

bool receive_exactly(int socket, void* to, size_t size) noexcept {
  return transfer_exactly(SYS_recvfrom, socket, to, size, 0);
}

}  // namespace hkc::group
