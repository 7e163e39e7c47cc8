// What a task prints. It goes to the hub and not through the launcher, since a checkpoint must know when all
// of it has reached the script.
#pragma once

#include <array>
#include <vector>

#include "src/jobs/steps/connection.h"

namespace hkc::jobs::steps {

class TaskOutputs {
 public:
  // Standard output is a terminal if the launcher has given one, so that the program buffers it as usual.
  TaskOutputs();

  // In the child. hkc's own lines get a third stream, which stays out of the script's files. hkc-restart
  // needs a descriptor for that, since it may hide this process from the task.
  void become_task(bool is_restart) const;
  // In the parent, once there is a child.
  void leave_to_task();

  void add_awaited(std::vector<pollfd>& awaited) const;
  // Reads each stream once. Returns whether there was anything.
  bool pass_on(Connection& hub);
  // Whether any process may still print.
  bool are_open() const { return streams_[0].ours || streams_[1].ours; }

 private:
  struct Stream {
    Kind kind = Kind::out;
    Fd ours;
    Fd theirs;
  };

  std::array<Stream, 3> streams_{{{Kind::out}, {Kind::err}, {Kind::log}}};
};

}  // namespace hkc::jobs::steps
