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
    no_namespaces,  // To hkc-restart, as are the next five. `text` says why.
    failed,         // Nothing has been touched. `text` says why.
    loaded,         // From the process that becomes the app.
    taking_over,    // From the same. Unless this has come, the program has not run.
    ended,          // From init. `text` is the app's wait status.
    outlived,       // The same, but init stays for processes that the app left.
    go,             // To the app.
  };

  Kind kind = Kind::closed;
  std::string text;
  pid_t sender = 0;  // In the receiver's pid namespace.
};

class Channel {
 public:
  static std::pair<Channel, Channel> make_pair();

  int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }
  void send(Message::Kind kind, const std::string& text = "") const;
  Message receive() const;

 private:
  explicit Channel(int fd);

  Fd socket_;
};

}  // namespace hkc::restore
