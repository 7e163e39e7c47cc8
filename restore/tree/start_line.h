// Starting the processes of a job together. Each has a socket to hkc-restart, which takes them through the
// steps one process at a time, since the kernel gives out chosen thread ids only to one.
#pragma once

#include "restore/channel.h"

namespace hkc::restore {

enum class StartStep : char {
  lead_groups = 'l',
  join_groups = 'j',
  take_over = 't',  // The answer comes from the library in the image.
  run = 'g',        // It has no answer.
};

// A member's end.
class StartLine {
 public:
  // Reports to hkc-restart. The line then takes the place of `channel`, under its number.
  StartLine(Channel& channel, const std::string& who);

  int fd() const { return socket_.get(); }
  // Ends the process if hkc-restart has given up.
  void await(StartStep step) const;
  void done() const;
  [[noreturn]] void give_up(const Error& why) const;

 private:
  Fd socket_;
};

// In hkc-restart. If it fail()s, no process has run, and all that had reported have ended.
void start_together(const Channel& channel, size_t processes);

}  // namespace hkc::restore
