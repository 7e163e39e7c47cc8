// Finds processes that run under hkc, and asks them things.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/control/protocol.h"

namespace hkc::control {

struct Endpoint {
  pid_t pid = 0;
  Address address;
  std::string secret;
};

// Parent to child, for every process in sight.
std::multimap<pid_t, pid_t> family_tree();

// Nothing if `pid` does not listen. An error if it is gone, or another user's.
Result<std::optional<Endpoint>> find_endpoint(pid_t pid);

// False too if it is out of reach.
bool is_suspended(pid_t pid);

// The nearest processes that listen, on each line of descent from `ancestor`.
std::vector<Endpoint> find_descendants(pid_t ancestor);

// The root of the job that `pid` is a member of, or else `pid`.
pid_t root_of(pid_t pid);

struct Reply {
  Answer answer = Answer::refused;
  std::string text;
};

class Call {
 public:
  // The request is carried out even if nobody waits for the reply.
  static Result<Call> send(const Endpoint& endpoint, Verb verb, std::string_view argument = {});
  // Waits for as long as the process lives, calling `on_tick` a few times a second.
  Result<Reply> await(const std::function<void()>& on_tick) const;
  // Another request from the same socket. Returns whether it was sent.
  bool follow_up(const Endpoint& endpoint, Verb verb) const;

  int fd() const { return socket_.get(); }
  // In a restarted process, which does not have the socket.
  void forget() { socket_.release(); }

 private:
  Call(Fd socket, const Address& address) : socket_(std::move(socket)), address_(address) {}

  Fd socket_;
  Address address_;
};

}  // namespace hkc::control
