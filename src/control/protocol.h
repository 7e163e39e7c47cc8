// The control channel: one datagram each way, over an abstract Unix socket, which leaves no file behind.
//
// Anyone can send to such a socket, so each request carries a secret. The process publishes its address and
// the secret as the name of an empty memfd, which the kernel shows in /proc/PID/fd only to the process's
// owner. That holds across user and pid namespaces, where uids and pids can't be compared.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "src/sys/syscall.h"

namespace hkc::control {

// The memfd's name is this, the address and the secret.
inline constexpr std::string_view kSignPrefix = "hkc-control:";
inline constexpr size_t kKeyLength = 32;
inline constexpr size_t kLongestReply = 60'000;

// A process shows an empty memfd of this name while it is suspended.
inline constexpr std::string_view kSuspendedSign = "hkc-suspended";

// A request is the secret, one of these, and for some an argument.
enum class Verb : char {
  checkpoint = 'c',
  checkpoint_and_exit = 'x',
  status = 's',
  prepare = 'p',  // From the job's root: suspend the device, and take the collector's invitation.
  release = 'l',  // From the same socket, afterwards.
  end = 'e',      // In place of SIGKILL: give up the GPU, and exit with no image and no reply.
  join = 'j',     // From hkc-task: take part in the script's checkpoint. A task does not reply.
  notice = 'n',   // From hkc-watch: as the exit signal.
  warn = 'w',     // From hkc-watch. The argument is for the user.
  // For the process and, if it is a root, for the members of its job.
  suspend = 'u',  // The argument is empty, or kCloseDevices.
  needs = 'q',    // The reply is Needs.
  resume = 'r',   // The argument is a map of GPUs, as for cuda::resume().
};

inline constexpr std::string_view kCloseDevices = "close-devices";

// A reply is one of these and its text.
enum class Answer : char {
  done = 'd',
  refused = 'r',
  wrapper = 'w',  // Ask this process's descendants instead.
};

struct Address {
  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size = sizeof(sockaddr_un);

  static Address of(std::string_view key) {
    Address address;
    const std::string text = "hkc-" + std::string(key);
    address.size = offsetof(sockaddr_un, sun_path) + 1 + text.copy(address.name.sun_path + 1, text.size());
    return address;
  }
  bool operator==(const Address& other) const {
    return size == other.size && std::memcmp(&name, &other.name, size) == 0;
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&name); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }
};

// Never waits, and may run while threads are stopped.
inline void send_reply(int socket, const Address& to, Answer answer, std::string_view text) {
  iovec parts[] = {{&answer, 1}, {const_cast<char*>(text.data()), std::min(text.size(), kLongestReply - 1)}};
  const msghdr message{
      .msg_name = const_cast<sockaddr*>(to.get()), .msg_namelen = to.size, .msg_iov = parts, .msg_iovlen = 2};
  sys::call(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Holds the pid of the process that the user started, so that its descendants can tell that they are not it.
inline constexpr const char* kFirstProcessVariable = "_HKC_FIRST_PID";
// Set for a process that has the preload only because hkc put it back.
inline constexpr const char* kGuestVariable = "_HKC_GUEST";

}  // namespace hkc::control
