#include "src/checkpoint/requests/channel.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "src/base/hash.h"
#include "src/sys/fd_turns.h"

namespace hkc::checkpoint {
namespace {

using control::kKeyLength;
using host::files::OwnFd;

// In a time that does not tell how much of a guess was right.
bool same_key(std::string_view a, std::string_view b) {
  unsigned difference = 0;
  for (size_t i = 0; i < kKeyLength; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

OwnFd make_sign(const std::string& name) {
  const sys::BorrowedNumbers turn;
  Fd sign(memfd_create(name.c_str(), MFD_CLOEXEC));
  if (!sign) fail(os_error("can't make a memfd"));
  return OwnFd::adopt(std::move(sign)).value();
}

}  // namespace

std::string random_key() {
  Hash bits;
  if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0)) < 0) fail(os_error("can't get random bytes"));
  return bits.hex();
}

Status Channel::open() {
  return attempt([&] {
    if (is_suspended_ && !socket_ && has_its_address()) host::files::recognise_own_fds_anew();
    if (!socket_ || !sign_) {
      close();
      open_socket();
      sign_ = make_sign(fmt::format("{}{}{}", control::kSignPrefix, key_, secret_));
    }
    if (!is_suspended_) return suspended_sign_.reset();
    if (suspended_sign_) return;
    host::files::forget_closed_own_fds();
    suspended_sign_ = make_sign(std::string(control::kSuspendedSign));
  });
}

// A socket that is not the one it was, and has its number and address all the same, was made by CRIU.
bool Channel::has_its_address() const {
  control::Address found;
  return getsockname(number_, found.get(), &found.size) == 0 && found == address_;
}

void Channel::open_socket() {
  key_ = random_key();
  address_ = control::Address::of(key_);
  secret_ = random_key();
  const sys::BorrowedNumbers turn;
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket || bind(socket.get(), address_.get(), address_.size) != 0)
    fail(os_error("can't make a socket"));
  socket_ = OwnFd::adopt(std::move(socket)).value();
  number_ = socket_.get();
}

void Channel::close() {
  sign_.reset();
  suspended_sign_.reset();
  socket_.reset();
}

std::optional<Channel::Message> Channel::receive() const {
  // Bounded, so that a flood from a stranger can't keep the thread from its other work.
  constexpr int kMostIgnored = 1000;
  for (int ignored = 0; ignored < kMostIgnored; ++ignored) {
    std::array<char, 2 * PATH_MAX> bytes{};
    control::Address from;
    const ssize_t size = recvfrom(fd(), bytes.data(), bytes.size(), MSG_DONTWAIT, from.get(), &from.size);
    if (size < 0) break;
    if (size > 0 && asked_ == from) {
      return Message{
          .from = from,
          .reply = control::Reply{static_cast<control::Answer>(bytes[0]), std::string(&bytes[1], size - 1)}};
    }
    if (static_cast<size_t>(size) > kKeyLength && same_key({bytes.data(), kKeyLength}, secret_)) {
      return Message{.verb = static_cast<control::Verb>(bytes[kKeyLength]),
                     .from = from,
                     .argument = std::string(&bytes[kKeyLength + 1], size - kKeyLength - 1)};
    }
  }
  return std::nullopt;
}

void Channel::reply(const control::Address& to, control::Answer answer, std::string_view text) const {
  control::send_reply(fd(), to, answer, text);
}

// The other's queue may be full for a moment.
void Channel::ask(const control::Endpoint& other, control::Verb verb) const {
  asked_ = other.address;
  const std::string request = other.secret + static_cast<char>(verb);
  sys::call(SYS_sendto, fd(), request.data(), request.size(), MSG_NOSIGNAL, other.address.get(),
            other.address.size);
}

// A socket that is connected to another turns strangers away with EPERM.
bool Channel::reaches(const control::Address& address) {
  const Result<OwnFd> probe = [] {
    const sys::BorrowedNumbers turn;
    return OwnFd::adopt(Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  }();
  return !probe || connect(probe->get(), address.get(), address.size) == 0 || errno != ECONNREFUSED;
}

// Not by sendto(), which is hooked and a cancellation point, since this may be the app's thread.
void Channel::wake() const noexcept {
  const int apps_errno = errno;
  sys::call(SYS_sendto, fd(), "", 0, MSG_DONTWAIT | MSG_NOSIGNAL, address_.get(), address_.size);
  errno = apps_errno;
}

}  // namespace hkc::checkpoint
