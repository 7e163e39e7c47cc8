// Adds to a run's history (records.h), in turn with the job's other processes.
//
// Nothing here allocates, throws or sets errno: a function that returns an int returns 0 or an error number.
// A Log serves one thread at a time, and a process should use only one at a time, since its lock is a POSIX
// lock. It holds three descriptors at high numbers, and opens them again if the program has closed them.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <optional>
#include <string_view>

#include "src/history/format/frames.h"
#include "src/history/format/held_fd.h"
#include "src/history/format/layout.h"
#include "src/history/format/records.h"

namespace hkc::history {

// A number for this boot of this machine.
uint32_t this_machine();

class Log {
 public:
  // It has no destructor, so that a global one serves until the process ends. Call close().
  constexpr Log() = default;
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  // `folder` is absolute. It must be this user's alone, or else the result is EPERM.
  enum class IfMissing { fail, create };
  int open(std::string_view folder, IfMissing if_missing = IfMissing::fail);
  void close();
  // For a restarted process, which has none of the descriptors.
  void forget();

  // Waits for the lock, finds the latest epoch, and drops a frame that a dying writer left unfinished. Gives
  // ENOENT if there is no epoch, and ETIMEDOUT after `patience_ns`. Only success leaves the lock held. Where
  // the file system has no locks it goes ahead, and relies on O_APPEND.
  //
  // A holder that is stopped may never go on: strace stops it, and then writes a file itself. With `pass`,
  // the caller goes ahead beside such a holder, as where there are no locks. That keeps the records sound,
  // since each is one append, and precedes its change. A holder shuts passers out before it cuts or seals the
  // log.
  enum class IfStopped { wait, pass };
  int lock(int64_t patience_ns = INT64_MAX, IfStopped if_stopped = IfStopped::wait);
  void unlock();
  // A child shares a lock on this byte of the lock's file, so that a restart knows that it is alive. The Log
  // takes it again whenever it opens that file again.
  static constexpr off_t kPresenceByte = 1;
  void show_presence(bool is_child);

  // Takes the lock itself. Seals the latest epoch and begins the next, unless the latest has the same
  // `began.number`. If there is none, the new one gets the number `first`.
  int begin_epoch(const RecordView& began, uint64_t first);

  // For a process that can't get the lock, and will record nothing. An empty log refuses every restart.
  void empty_latest();

  // The rest need the lock.

  // Reads the whole log, and cuts it off at the first bad frame. After a machine has failed, that may be
  // anywhere, so a restart calls this before it adds anything.
  int repair();

  // The latest epoch's `began`, which is valid until the next call of this Log.
  std::optional<RecordView> first_record();

  // `kept_bytes` is what the record adds to kept/.
  int append(const RecordView& record, std::string_view data = {}, uint64_t kept_bytes = 0);
  // Puts the log on the disk. It needs no lock.
  int sync();
  // Deletes the epoch's kept/, and replaces all records but the first by ones that say that `path` and all
  // other files are lost. If even that fails, it empties the log.
  void give_up(std::string_view path, std::string_view reason);

  // Makes this epoch's kept/`name`: a hard link to `path`, or a copy of a range of `fd` at the same offset. A
  // copy shares blocks where the file system can, keeps holes, and is synced.
  int keep_link(const char* path, std::string_view name);
  int keep_copy(int fd, uint64_t offset, uint64_t length, std::string_view name);

  std::string_view folder() const { return folder_path_.data(); }
  // For the *at() calls, or minus an error number.
  int folder_fd();
  bool owns_descriptor(int fd) const;

  // As of the last lock().
  uint64_t epoch() const { return epoch_; }
  uint64_t size() const { return size_; }
  uint64_t last_appended_at() const { return last_appended_at_; }
  uint64_t kept_bytes() const { return end_.kept_bytes; }
  bool is_given_up() const { return end_.state == LogState::given_up; }

 private:
  int open_folder(IfMissing if_missing);
  int open_lock(IfMissing if_missing);
  int take_lock(int64_t patience_ns, IfStopped if_stopped);
  bool pass_stopped_holder();
  bool shut_out_passers();
  int drop_unfinished_frame();
  int open_latest();
  int catch_up();
  bool read_end(uint64_t size);
  int write_frame(int fd, const RecordView& record, std::string_view data, FrameEnd end, uint64_t& size);
  int make_epoch(const RecordView& began, uint64_t number);
  int follow_with(RecordView began, uint64_t first);

  std::array<char, PATH_MAX> folder_path_{};
  HeldFd folder_;
  HeldFd lock_;
  HeldFd log_;
  bool has_locks_ = false;
  bool has_passers_byte_ = false;
  bool has_passed_ = false;  // At the last lock().
  bool on_nfs_ = false;
  bool shows_presence_ = false;
  uint32_t machine_ = 0;
  uint64_t epoch_ = 0;
  uint64_t size_ = 0;
  uint64_t last_appended_at_ = 0;
  FrameEnd end_;
  std::array<char, 4 * PATH_MAX> encoded_{};
};

}  // namespace hkc::history
