#include "src/host/stopped/sockets/tcp_flow.h"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <climits>

#include "src/base/file.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/diagnostics.h"
#include "src/host/stopped/sockets/options.h"
#include "src/host/stopped/sockets/socket_table.h"
#include "src/sys/fd_turns.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

// Two of the largest packets.
constexpr int kGrowthStep = 128 << 10;
constexpr int kLargest = INT_MAX / 2;

// Tells how long a transfer has made no progress.
class Stall {
 public:
  // Sleeps a little, unless `progress` has changed.
  int64_t after(int64_t progress) {
    const int64_t now = sys::kernel_clock(CLOCK_MONOTONIC);
    if (progress != progress_) {
      progress_ = progress;
      since_ = now;
    } else {
      sys::nap(std::clamp((now - since_) / 4, sys::kMillisecond / 20, 10 * sys::kMillisecond));
    }
    return now - since_;
  }

 private:
  int64_t progress_ = -1;
  int64_t since_ = 0;
};

// The sizes that this machine lets a process give a buffer.
struct BufferLimits {
  int send = 0;
  int receive = 0;
  int receive_by_low_water = 0;  // SO_RCVLOWAT enlarges a buffer that the kernel tunes, up to another limit.
};

BufferLimits find_buffer_limits() {
  const Fd trial(sys::make_high([] { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }));
  const auto most = [&](int name) {
    set_int_option(trial.get(), SOL_SOCKET, name, kLargest);
    return int_option(trial.get(), name);
  };
  const int before = int_option(trial.get(), SO_RCVBUF);
  const int low_water = most(SO_RCVLOWAT);
  const bool grew = int_option(trial.get(), SO_RCVBUF) > before;
  return {most(SO_SNDBUF), most(SO_RCVBUF), grew ? low_water : 0};
}

// 0 if the kernel won't say.
int64_t memory_of(int fd, int which) {
  std::array<uint32_t, SK_MEMINFO_VARS> figures{};
  socklen_t size = sizeof figures;
  getsockopt(fd, SOL_SOCKET, SO_MEMINFO, figures.data(), &size);
  return figures[which];
}

}  // namespace

void grow_receive_buffer(int fd, size_t size) {
  const int wanted = static_cast<int>(std::min<size_t>(size, kLargest));
  const OptionOverride tunable(fd, SOL_SOCKET, kBufferLocks, 0);
  {
    const OptionOverride briefly(fd, SOL_SOCKET, SO_RCVLOWAT, wanted);
  }
  const int now = int_option(fd, SO_RCVBUF);
  if (now < wanted && now < find_buffer_limits().receive)
    set_int_option(fd, SOL_SOCKET, SO_RCVBUF, wanted / 2);
}

std::optional<std::string> peek_received(int fd) {
  pollfd urgent{fd, POLLPRI, 0};
  sys::call(SYS_poll, &urgent, 1, 0);
  if ((urgent.revents & POLLPRI) != 0) return std::nullopt;
  const int before_mark = unread_bytes(fd);
  const OptionOverride whole(fd, SOL_SOCKET, SO_OOBINLINE, 1);
  if (unread_bytes(fd) != before_mark) return std::nullopt;
  std::string bytes(before_mark, '\0');
  if (bytes.empty()) return bytes;
  const OptionOverride from_start(fd, SOL_SOCKET, SO_PEEK_OFF, -1);
  if (sys::call(SYS_recvfrom, fd, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT) != before_mark)
    return std::nullopt;
  return bytes;
}

int TcpFlow::unsent() const {
  if (sender < 0) {
    if (has_received_the_end(tcp_state_of(receiver).tcpi_state)) return 0;
    const auto closed =
        diagnose_tcp(Endpoint::of(peer_address(receiver)), Endpoint::of(local_address(receiver)));
    return std::max(closed ? closed->unsent : 0, 1);
  }
  int size = 0;
  ioctl(sender, SIOCOUTQ, &size);
  return size;
}

void TcpFlow::nudge() const {
  // Setting TCP_NODELAY sends what Nagle's rule or a cork holds back.
  {
    const OptionOverride push(sender, IPPROTO_TCP, TCP_NODELAY, 1);
  }
  // A peek makes the receiver announce new room, and TCP_QUICKACK sends an acknowledgement that it has put
  // off.
  if (char byte = 0; unread_bytes(receiver) > 0) {
    const OptionOverride from_start(receiver, SOL_SOCKET, SO_PEEK_OFF, -1);
    sys::call(SYS_recvfrom, receiver, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
  }
  set_int_option(receiver, IPPROTO_TCP, TCP_QUICKACK, 1);
}

bool TcpFlow::settle() const {
  for (Stall stall; unsent() > 0; nudge()) {
    if (stall.after(unsent()) > sys::kMillisecond) return false;
  }
  return true;
}

bool TcpFlow::pull_in() const {
  Stall stall;
  for (int left = 0, grown_at = 0; (left = unsent()) > 0; nudge()) {
    const int64_t stalled = stall.after(left);
    if (stalled > 100 * sys::kMillisecond) return false;
    if (stalled < sys::kMillisecond || left == grown_at) continue;
    const size_t size = int_option(receiver, SO_RCVBUF);
    grow_receive_buffer(receiver, size + size / 8 + left + kGrowthStep);
    grown_at = left;
  }
  return true;
}

// One large write packs the bytes at least as tightly as the program's did. But a receiver may close its
// window with a sixteenth of its buffer free, or a packet earlier than it did before. The margin is twice
// that.
bool TcpFlow::can_refill() const {
  const int64_t sending = memory_of(sender, SK_MEMINFO_WMEM_QUEUED);
  const int64_t received = memory_of(receiver, SK_MEMINFO_RMEM_ALLOC);
  if (sending == 0 || received == 0) return false;
  const BufferLimits limits = find_buffer_limits();
  const bool tunable = int_option(receiver, kBufferLocks) >= 0;
  const int64_t send_room = std::max(int_option(sender, SO_SNDBUF), limits.send);
  const int64_t receive_room =
      std::max({int_option(receiver, SO_RCVBUF), limits.receive, tunable ? limits.receive_by_low_water : 0});
  return send_room + receive_room >= sending + sending / 32 + received + received / 8 + kGrowthStep;
}

bool TcpFlow::drain(std::string& bytes) const {
  // Or the kernel would take this for a fast reader, and enlarge the buffer.
  const OptionOverride untuned(receiver, SOL_SOCKET, kBufferLocks, kSendLock | kReceiveLock);
  const OptionOverride from_start(receiver, SOL_SOCKET, SO_PEEK_OFF, -1);
  // A byte may count on both sides, so this is enough. Nothing is allocated once bytes have been taken.
  const size_t on_their_way = unsent();
  bytes.resize(on_their_way + unread_bytes(receiver) + 1);
  size_t taken = 0;
  // There is no way back from here. TCP itself either delivers the rest or ends the connection.
  for (Stall stall; unsent() > 0 || unread_bytes(receiver) > 0; stall.after(static_cast<int64_t>(taken))) {
    const long got =
        sys::call(SYS_recvfrom, receiver, bytes.data() + taken, bytes.size() - taken, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && got != -EAGAIN)) return false;
    taken += std::max(got, 0L);
    if (got < 0) nudge();
  }
  bytes.resize(taken);
  return true;
}

bool TcpFlow::refill(std::string_view bytes, int patience_seconds) const {
  const OptionOverride unlimited(sender, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
  const int locks = int_option(sender, kBufferLocks);
  int own_size = 0;  // Of the sender's buffer, once that has been enlarged.
  for (Stall stall; !bytes.empty();) {
    const long sent = sys::call(SYS_sendto, sender, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && sent != -EAGAIN && sent != -ENOMEM && sent != -ENOBUFS) break;
    bytes.remove_prefix(std::max(sent, 0L));
    if (sent > 0) continue;
    nudge();
    const int64_t stalled = stall.after(static_cast<int64_t>(bytes.size()));
    if (stalled > patience_seconds * sys::kSecond) break;
    if (stalled < sys::kMillisecond) continue;
    // The sender's buffer comes first, because it can shrink again.
    if (const int size = int_option(sender, SO_SNDBUF); own_size == 0 && size < find_buffer_limits().send) {
      own_size = size;
      set_int_option(sender, SOL_SOCKET, SO_SNDBUF, kLargest);
    } else {
      grow_receive_buffer(receiver, int_option(receiver, SO_RCVBUF) + size_t{kGrowthStep});
    }
  }
  if (own_size != 0) {
    set_int_option(sender, SOL_SOCKET, SO_SNDBUF, own_size / 2);
    set_int_option(sender, SOL_SOCKET, kBufferLocks, locks);
  }
  return bytes.empty();
}

}  // namespace hkc::host::files
