#include "src/jobs/steps/connection.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "src/sys/steps/names.h"
#include "src/sys/syscall.h"

namespace hkc::jobs::steps {
namespace {

struct AbstractAddress {
  explicit AbstractAddress(const std::string& name)
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(address.sun_path + 1, sizeof address.sun_path - 1)) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

}  // namespace

void Connection::take_over(Connection other) {
  socket_ = std::move(other.socket_);
  in_ = std::move(other.in_);
  has_ended_ = other.has_ended_;
}

pollfd Connection::awaited() const {
  const auto events = static_cast<short>(POLLIN | (out_.empty() ? 0 : POLLOUT));
  return {has_ended_ ? -1 : fd(), events, 0};
}

void Connection::send(Kind kind, std::string_view bytes) {
  const group::FrameHead head{kind, static_cast<uint32_t>(bytes.size())};
  out_.append(reinterpret_cast<const char*>(&head), sizeof head).append(bytes);
  flush();
}

void Connection::flush() {
  if (!socket_ || out_.empty()) return;
  const ssize_t sent = ::send(fd(), out_.data(), out_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) out_.erase(0, sent);
  if (sent < 0 && errno != EAGAIN && errno != EINTR) out_.clear();
}

std::optional<Frame> Connection::receive(size_t longest) {
  while (socket_ && !has_ended_) {
    if (group::FrameHead head; in_.size() >= sizeof head) {
      std::memcpy(&head, in_.data(), sizeof head);
      has_ended_ = head.size > longest;
      if (has_ended_) break;
      if (in_.size() >= sizeof head + head.size) {
        Frame frame{head.kind, in_.substr(sizeof head, head.size)};
        in_.erase(0, sizeof head + head.size);
        return frame;
      }
    }
    std::array<char, 64 << 10> piece;
    const ssize_t size = recv(fd(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    has_ended_ = size == 0 || (size < 0 && errno != EINTR);
    if (size > 0) in_.append(piece.data(), size);
  }
  return std::nullopt;
}

std::optional<Frame> Connection::await(Clock::time_point deadline) {
  for (;;) {
    flush();
    std::optional<Frame> frame = receive();
    if (frame || !socket_ || has_ended_ || Clock::now() >= deadline) return frame;
    std::vector<pollfd> own{awaited()};
    poll_until(own, deadline);
  }
}

std::string random_word() {
  std::array<uint64_t, 2> bits{};
  if (const long got = sys::call(SYS_getrandom, bits.data(), sizeof bits, 0); got != sizeof bits)
    fail(with_os_error("can't get random numbers", static_cast<int>(-got)));
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

std::string new_socket_name() { return std::string(sys::kStepSocketPrefix) + random_word(); }

Fd listen_locally(const std::string& name) {
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const AbstractAddress address(name);
  if (!listener || bind(listener.get(), address.get(), address.size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    fail(os_error("can't make a socket for the job's steps"));
  return listener;
}

Fd local_socket() { return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

Result<Fd> connect_locally(const std::string& name, Fd socket) {
  const AbstractAddress address(name);
  if (!socket || TEMP_FAILURE_RETRY(connect(socket.get(), address.get(), address.size)) != 0)
    return os_error("can't reach the job's hkc run");
  return socket;
}

std::optional<Caller> accept_locally(int listener) {
  Fd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool is_known = getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return Caller{std::move(socket), peer.pid, is_known && peer.uid == geteuid()};
}

void poll_until(std::vector<pollfd>& awaited, Clock::time_point deadline) {
  const auto left = std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours(1));
  poll(awaited.data(), awaited.size(),
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
}

}  // namespace hkc::jobs::steps
