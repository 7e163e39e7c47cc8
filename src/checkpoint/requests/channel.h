// The listening half of the control channel; see control/protocol.h.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/control/client.h"
#include "src/host/stopped/descriptors/own_fd.h"

namespace hkc::checkpoint {

class Channel {
 public:
  struct Message {
    control::Verb verb = control::Verb::status;
    control::Address from;
    std::optional<control::Reply> reply;  // Then it is no request.
    std::string argument;
  };

  // Does nothing if it is open. A restart closes it, and so may the app.
  Status open();
  void close();
  // For control::is_suspended(). It takes effect at the next open().
  void show_suspended(bool suspended) { is_suspended_ = suspended; }
  // The key of its address, and then its secret.
  std::string keys() const { return key_ + secret_; }
  const host::files::OwnFd& socket() const { return socket_; }
  int fd() const { return socket_.get(); }

  // The next request that knows the secret, or reply from whoever was asked last. None of these waits long.
  std::optional<Message> receive() const;
  void reply(const control::Address& to, control::Answer answer, std::string_view text) const;
  void ask(const control::Endpoint& other, control::Verb verb) const;
  // Whether that socket still exists.
  static bool reaches(const control::Address& address);

  // Makes fd() readable. Safe in a signal handler.
  void wake() const noexcept;

 private:
  void open_socket();
  bool has_its_address() const;

  host::files::OwnFd socket_;
  int number_ = -1;  // That the socket has had.
  host::files::OwnFd sign_;
  host::files::OwnFd suspended_sign_;
  bool is_suspended_ = false;
  control::Address address_;
  std::string key_;
  std::string secret_;
  mutable std::optional<control::Address> asked_;
};

// 128 random bits as 32 hex digits.
std::string random_key();

}  // namespace hkc::checkpoint
