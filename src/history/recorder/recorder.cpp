#include "src/history/recorder/recorder.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <utility>

#include "src/history/recorder/contents.h"
#include "src/history/recorder/names.h"
#include "src/history/recorder/pending.h"
#include "src/history/recorder/session.h"
#include "src/history/recorder/state/descriptors.h"
#include "src/history/recorder/state/holds.h"
#include "src/history/recorder/state/status.h"
#include "src/sys/fd_turns.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// A signal handler may begin a change inside another. If it leaves by longjmp(), the outer one never ends, so
// this is a ring, in which the oldest give way.
struct PendingRing {
  std::array<Pending, 3> slots;
  uint32_t depth = 0;

  Pending& top() { return slots[depth % slots.size()]; }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local PendingRing ring;

// What comes before must be in memory before a signal handler sees what comes after.
void fence_for_handlers() { std::atomic_signal_fence(std::memory_order_seq_cst); }

bool cannot_change_files(const Change& change) {
  // hkc's own messages go to the program's standard error, and count as the job's.
  if (sys::on_own_thread) return change.kind != Change::Kind::write || change.fd > STDERR_FILENO;
  if (change.kind != Change::Kind::open) return false;
  return (change.flags & (O_PATH | O_DIRECTORY)) != 0 ||
         (change.flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0;
}

void protect_in(Session& session, Pending& pending) {
  release(pending);
  pending.frame_count = 0;
  if (session.has_turn() && recorder_status.recording && !cannot_change_files(pending.change)) {
    switch (pending.change.kind) {
      case Change::Kind::open: protect_open(session, pending); break;
      case Change::Kind::write: protect_write(session, pending); break;
      case Change::Kind::resize:
      case Change::Kind::map:
      case Change::Kind::attributes: protect_contents(session, pending); break;
      case Change::Kind::create: protect_create(session, pending); break;
      case Change::Kind::remove: protect_remove(session, pending); break;
      case Change::Kind::rename: protect_rename(session, pending); break;
    }
  }
  pending.generation = recorder_status.generation;
}

// A fast writer would pass the limit before the checkpoint that it has asked for could stop it.
void await_checkpoint() {
  constexpr int kMostNaps = 3000;  // The clock may be set back.
  for (int naps = 0;
       naps < kMostNaps && !sys::on_own_thread && sys::time_of_day() < recorder_status.wait_until; ++naps)
    sys::nap(sys::kMillisecond);
}

[[gnu::noinline]] void protect_slowly(Pending& pending) {
  if (recorder_status.wait_until != 0) await_checkpoint();
  Session session;
  protect_in(session, pending);
  pending.under_way = true;
  // A stopped thread can't always tell whether it has renamed something yet. An open can, and must be free to
  // stop, since fopen() may wait for a lock of a thread that has stopped already.
  if (pending.frame_count != 0 && pending.change.kind != Change::Kind::open)
    session.keep_signals_blocked(pending);
}

// For a change that an epoch has overtaken. Its call may have been made already.
[[gnu::noinline]] void protect_again(Pending& pending) {
  Session session;
  protect_in(session, pending);
  if (struct stat status = {}; pending.joins_run && sys::call(SYS_fstat, pending.change.fd, &status) == 0)
    pending.run_floor = status.st_size;
}

bool is_overtaken(const Pending& pending) {
  return pending.under_way && pending.generation != recorder_status.generation && recorder_status.recording &&
         !cannot_change_files(pending.change);
}

[[gnu::noinline]] void end_name_change(Pending& pending, long result) {
  const bool was_blocked = std::exchange(pending.blocks_signals, false);
  Session session(was_blocked ? pending.mask : sys::set_signal_mask(sys::kAllSignals));
  if (session.has_turn()) finish_name_change(session, pending, result);
}

[[gnu::noinline]] bool make_room_after(const Change& change, int error) {
  Session session;
  session.lock_log();
  if (!session.holds_log()) return false;
  // It may have been another disk that was full.
  struct stat file = {};
  const bool is_our_disk = sys::call(SYS_fstat, change.fd, &file) == 0
                               ? Session::is_on_historys_disk(file)
                               : error == EDQUOT || Room::is_disk_full(session.log());
  return is_our_disk && Room::give_some_back(session.log());
}

}  // namespace

bool is_recording() noexcept { return recorder_status.recording.load(std::memory_order_relaxed); }

void begin(const Change& change) noexcept {
  ring.slots[(ring.depth + 1) % ring.slots.size()].under_way = false;
  fence_for_handlers();
  ++ring.depth;
  fence_for_handlers();
  Pending& pending = ring.top();
  pending.change = change;
  pending.tally = nullptr;
  pending.hold = nullptr;
  pending.joins_run = pending.blocks_signals = false;
  pending.run_floor = pending.pushes_by = pending.frame_count = 0;
  pending.generation = recorder_status.generation;
  if (is_recording() && !cannot_change_files(change) && !protect_from_cache(pending))
    return protect_slowly(pending);
  fence_for_handlers();
  pending.under_way = true;
  fence_for_handlers();
  // From here on, the stop handler sees to that.
  if (is_overtaken(pending)) protect_slowly(pending);
}

bool end(long result) noexcept {
  Pending& pending = ring.top();
  pending.under_way = false;
  fence_for_handlers();
  bool has_made_room = false;
  if (is_recording() || pending.blocks_signals) {
    const int error = result < 0 ? errno : 0;
    if (pending.change.kind == Change::Kind::open && result >= 0) {
      descriptors::note_opened(static_cast<int>(result));
      if (pending.frame_count != 0) note_new_file(pending, static_cast<int>(result));
    } else if (pending.frame_count != 0 || pending.blocks_signals) {
      end_name_change(pending, result);
    }
    if (pending.tally != nullptr) tally_result(pending, result);
    if (pending.hold != nullptr) pass_hold_on(pending, result);
    if (error == ENOSPC || error == EDQUOT) has_made_room = make_room_after(pending.change, error);
  }
  release(pending);
  fence_for_handlers();
  --ring.depth;
  fence_for_handlers();
  if (is_overtaken(ring.top())) protect_again(ring.top());
  return has_made_room;
}

void protect_interrupted_change() noexcept {
  if (is_overtaken(ring.top())) protect_again(ring.top());
}

void forget_descriptor(int fd) noexcept { forget_descriptors(fd, fd); }

void forget_descriptors(unsigned first, unsigned last) noexcept {
  if (is_recording()) descriptors::forget(first, last);
}

void note_closing(int fd) noexcept {
  if (holds::is_kept_by(fd) && !Session::is_in_guest()) holds::note_closing(fd);
}

void note_seek(int) noexcept {
  if (is_recording()) descriptors::note_seek();
}

void note_child() noexcept {
  descriptors::note_child();
  holds::share_with_child();
}

void note_forked() noexcept {
  holds::share_after_fork();
  Session::reset_after_fork();
  descriptors::note_child();
}

void note_unseen_child() noexcept {
  Session session;
  if (session.lock_log()) session.add({.action = Action::watched});
}

void note_lost(const char* path, const char* reason) noexcept {
  if (!is_recording()) return;
  Session session;
  if (session.lock_log()) session.lose(path != nullptr ? path : "", {}, reason);
}

}  // namespace hkc::history
