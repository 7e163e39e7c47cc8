// The recorder's slow path. One thread at a time has a Session, and with it the use of the recorder's state.
//
// All signals are blocked meanwhile, the stop signal too. So no handler can enter a second time, and no
// checkpoint finds a record half made. System calls bypass libc, so the thread can't be cancelled either.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "src/history/format/log.h"
#include "src/history/recorder/lookup/places.h"
#include "src/history/recorder/lookup/resolved_path.h"
#include "src/history/recorder/pending.h"
#include "src/history/recorder/state/known_files.h"
#include "src/history/recorder/state/room.h"
#include "src/history/recorder/state/tallies.h"
#include "src/sys/signals.h"

namespace hkc::history {

// Old bytes up to this size go into the log itself, which takes one sync. More go into a file of their own.
inline constexpr size_t kMostBytesInFrame = 64 << 10;

// Buffers, which are not on the stack because a thread's or a handler's may be very small.
struct Workspace {
  ResolvedPath path;
  ResolvedPath other;
  std::array<char, kMostBytesInFrame> data{};

  void forget_folders() {
    path.forget_folder();
    other.forget_folder();
  }
};

class Session {
 public:
  Session();
  // For a change whose signals are blocked already. They are unblocked when the Session ends.
  explicit Session(sys::SignalSet threads_mask);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Only a child that libc knows nothing of can fail to get its turn. It may use nothing below.
  bool has_turn() const { return has_turn_; }
  // A vfork child or the like, which uses this memory, but has descriptors of its own.
  bool is_guest() const { return is_guest_; }
  static bool is_in_guest();
  // Leaves signals blocked until `pending` ends.
  void keep_signals_blocked(Pending& pending);

  // Locks the log until the Session ends. False if nothing is to be recorded. It may find that another
  // process has begun an epoch, and then forgets all files.
  bool lock_log();
  bool lock_log_if_free();
  // It does even after false, if the log has been given up.
  bool holds_log() const { return holds_lock_; }

  // These need the log's lock. If a record can't be added, the history is given up, and they return false.

  bool add(const RecordView& record, std::string_view data = {}, uint64_t kept_bytes = 0);
  // The same for a frame that is cancelled if `pending` fails.
  bool add_for(Pending& pending, const RecordView& record, uint64_t kept_bytes = 0);
  // For records that must be on the disk before their change. Others are synced as time allows.
  void sync();
  // Syncs the last records of a burst, which no later one has come to do.
  void sync_the_rest();
  // The same for what children have added, since they have no thread to do it.
  void sync_for_children();
  void lose(std::string_view path, const FileState& before, std::string_view reason, int error = 0);
  // Makes room for `bytes` of `path`, or else records that it is lost.
  bool make_room(std::string_view path, const FileState& before, uint64_t bytes, bool takes_disk);
  void give_up(std::string_view path, std::string_view reason, int error = 0);

  Log& log() const { return *log_; }
  static KnownFiles& files();
  static Tallies& tallies();
  static Room& room();
  static Places& places();
  static Workspace& work();
  static bool is_on_historys_disk(const struct stat& file);

  // Starts to record in the log's current epoch, with nothing known about files.
  void start_recording();
  void stop_recording();
  static void forget_files();
  // For a forked child, or a restarted process. They take no turn, since its holder may not exist.
  static void reset_after_fork();
  static void reset_after_restart();
  static bool owns_descriptor(int fd);

 private:
  static void abandon_tables();
  void take_turn(uint32_t self);
  bool lock_log_within(int64_t patience_ns);
  void follow_log();
  void sync_if_due();

  sys::SignalSet mask_;
  bool keeps_signals_blocked_ = false;
  bool has_turn_ = false;
  bool is_guest_ = false;
  Log* log_ = nullptr;
  bool holds_lock_ = false;
  bool has_added_ = false;
};

FileState state_of(const struct stat& status);

}  // namespace hkc::history
