// Watches the files of a child that libhkc can't enter, such as a static program.
//
// Its changes can't be undone, but most such children change nothing, and must not prevent a restart. So
// before it starts, the files that it is likely to change are listed: those that it inherits, those that its
// arguments, its environment or its own text name, and the first few thousand in its working directory and in
// the folders that they name. The listing lies in the epoch's folder. The process that waits for the child
// compares it, and records each difference as lost. If the job dies before that, the restart compares it
// (listing/leftovers.h). If the child has dirtied more pages than those files account for, all is lost.
//
// All of this is safe in a vfork child. Signals must be blocked, so that no checkpoint comes in between.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "src/history/unseen/listing/listing.h"

namespace hkc::history {

class Watch {
 public:
  explicit Watch(const char* program);

  // Relative paths start at the child's working directory, which is at first the caller's.
  void change_directory(const char* path);
  void add_argument(std::string_view argument);
  // The files whose paths stand anywhere in `text`, or in the file `path`.
  void add_mentions(std::string_view text);
  void add_mentions_in(const char* path);
  // The child will have this descriptor of the caller's.
  void add_descriptor(int fd);
  // The recorder has been told that this file will be made or emptied.
  void add_fresh_output(const char* path);

  // These list the files, for a child that this thread spawns, or for the program that this process execs.
  void start_for_spawn();
  void start_for_exec();

 private:
  void start(pid_t pid, pid_t parent);
  void add_output(std::string_view path);
  void list(std::string_view path);
  void list_folder(const char* path);
  void await_clock_tick() const;

  sys::MappedVector<char> directory_;
  sys::MappedVector<char> listing_;
  sys::MappedVector<char> folders_to_list_;
  size_t entries_ = 0;
  size_t mentions_ = 0;
  int64_t newest_change_ = 0;
};

// The watch that was started for `from` is for `to`. If that is 0, the program has not started after all.
void hand_over_watch(pid_t from, pid_t to);
// After a wait for a child: ends the watches of the processes that are gone. `blocks` are those that the
// child has dirtied, or 0 if that is not known.
void settle_watches(uint64_t blocks);
// For RUSAGE_SELF or RUSAGE_CHILDREN.
uint64_t dirtied_blocks(int who);

}  // namespace hkc::history
