// Messages between hkc-restart and the processes that it starts.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "src/base/file.h"

namespace hkc::restore {

struct Message {
  enum class Kind : char {
    closed,         // The other side has gone.
    no_namespaces,  // To hkc-restart, as are the next six. `text` says why.
    failed,         // Nothing has been touched. `text` says why.
    loaded,         // From the process that becomes the app.
    taking_over,    // From the same. Unless this has come, the program has not run.
    member,         // From each process of a job that has several. `text` names it.
    ended,          // From init. `text` is the app's wait status.
    outlived,       // The same, but init stays for processes that the app left.
    go,             // To the app.
  };

  Kind kind = Kind::closed;
  std::string text;
  pid_t sender = 0;  // In the receiver's pid namespace.
  Fd passed;
};

class Channel {
 public:
  static std::pair<Channel, Channel> make_pair();

  int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }
  int release() { return socket_.release(); }
  void move_above(int lowest);
  void send(Message::Kind kind, const std::string& text = "", int passed = -1) const;
  Message receive() const;

 private:
  explicit Channel(int fd);

  Fd socket_;
};

}  // namespace hkc::restore
