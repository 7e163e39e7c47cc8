// Sockets that carry frames, for the processes that serve many at once and must not block on one.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <string>

#include "src/base/codec.h"
#include "src/base/file.h"
#include "src/group/steps/frame.h"

namespace hkc::jobs::steps {

using Clock = std::chrono::steady_clock;
using Kind = group::FrameKind;

struct Frame {
  Kind kind = Kind::hello;
  std::string bytes;

  // fail()s on bytes that are not a T.
  template <class T>
  T as() const {
    return decode<T>(bytes, "a message about a step");
  }
};

class Connection {
 public:
  // With no socket, it keeps what is sent until it takes another's place.
  Connection() = default;
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}
  void take_over(Connection other);

  int fd() const { return socket_.get(); }
  // Once the other side has closed it, and all frames have been taken.
  bool has_ended() const { return has_ended_; }
  size_t unsent() const { return out_.size(); }
  pollfd awaited() const;

  // None of these waits.
  void send(Kind kind, std::string_view bytes = {});
  void flush();
  std::optional<Frame> receive(size_t longest = size_t{64} << 20U);

  // Nothing at the end, or at the deadline.
  std::optional<Frame> await(Clock::time_point deadline = Clock::time_point::max());

 private:
  Fd socket_;
  std::string in_;
  std::string out_;
  bool has_ended_ = false;
};

// 128 random bits, as text.
std::string random_word();

// Sockets with abstract names. Listeners never block, and listen_locally() fail()s on an error.
std::string new_socket_name();
Fd local_socket();
Fd listen_locally(const std::string& name);
Result<Fd> connect_locally(const std::string& name, Fd socket = local_socket());

struct Caller {
  Fd socket;
  pid_t pid = 0;
  bool is_own_user = false;
};
std::optional<Caller> accept_locally(int listener);

// Waits for as long as poll() would, but no longer than until `deadline`.
void poll_until(std::vector<pollfd>& awaited, Clock::time_point deadline);

}  // namespace hkc::jobs::steps
