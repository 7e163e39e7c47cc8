// The ids that a process knows, from a checkpoint to its restart. docs/internals/ids.md has the design.
#pragma once

#include "src/host/records/process.h"
#include "src/host/stopped/process/thread.h"
#include "src/ids/ids.h"

namespace hkc::host {

// The steps are in order. Threads stand still throughout.
class SavedIds {
 public:
  void capture();
  // Once `threads` have been made again: enters them in the job's roll, and takes over what that holds so
  // far.
  void enrol(const HandOver& hand_over, const Thread* threads);
  // Before the threads run again, after a checkpoint too. Every process of the job must have enrolled.
  void settle();

 private:
  void add_launcher(sys::MappedVector<ids::IdPair>& pairs) const;
  void adopt_roll() const;
  void adopt(std::span<const ids::IdPair> pairs) const;

  // As the job sees them.
  pid_t process_ = 0;
  pid_t parent_ = 0;
  pid_t group_ = 0;
  pid_t session_ = 0;
  bool has_terminal_ = false;  // Whether its group is in the foreground.

  ids::LaunchersIds launchers_;
  int roll_ = -1;
};

// In a restarted process. The second runs on each thread.
void settle_program_link();
void give_locks_to_new_id(Thread& thread);
void give_glibcs_locks_to_new_ids(const Thread* threads);

}  // namespace hkc::host
