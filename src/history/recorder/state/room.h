// Keeps the history within its limit, and off a disk that the program needs.
//
// Room is given back by deleting the kept/ folders, oldest first. A restart that would need one of those
// files is refused by its name. The functions that take a Log need its lock.
#pragma once

#include <cstdint>

#include "src/history/format/log.h"

namespace hkc::history {

class Room {
 public:
  void set_limit(uint64_t limit) { limit_ = limit; }
  uint64_t limit() const { return limit_ != 0 ? limit_ : UINT64_MAX; }
  void on_checkpoint_wanted(void (*ask)()) { ask_ = ask; }

  // What an epoch has to keep from its very start is no reason for a checkpoint, since the next would keep it
  // too. So the half of the limit at which one is asked for is counted from open_for_requests().
  void start_epoch();
  // A child leaves checkpoints to its parent, until it has taken one of its own.
  void close_for_requests();
  void open_for_requests(uint64_t bytes_at_start);

  enum class Answer { fits, over_limit, disk_full };
  // Makes room under the limit for `bytes` more, at the expense of older epochs. With `takes_disk` they must
  // also leave the disk's reserve free.
  Answer make(Log& log, uint64_t bytes, bool takes_disk);

  // The program is about to write `bytes` on the history's disk.
  static void leave_disk_for(Log& log, uint64_t bytes);
  static bool is_disk_full(Log& log);
  // False if nothing is left to give.
  static bool give_some_back(Log& log);

 private:
  void seek_checkpoint(uint64_t needed, uint64_t log_size);
  uint64_t bytes_of_older_epochs(Log& log);
  static bool drop_oldest(Log& log);
  static bool drop_current(Log& log);

  uint64_t limit_ = 0;
  void (*ask_)() = nullptr;
  bool may_ask_ = false;
  bool may_wait_ = false;
  uint64_t bytes_at_start_ = 0;
  uint64_t older_bytes_ = UINT64_MAX;  // No less than older epochs keep.
};

}  // namespace hkc::history
