#include "src/history/recorder/session.h"

#include <cerrno>
#include <memory>
#include <utility>

#include "src/history/recorder/state/arrival.h"
#include "src/history/recorder/state/holds.h"
#include "src/history/recorder/state/status.h"
#include "src/sys/futex.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// Another process may hold the log's lock while it copies a very large file.
constexpr int64_t kLockPatience = 300 * sys::kSecond;
// Syncs that are not urgent take no more than this share of the time.
constexpr int64_t kSyncShare = 50;
constexpr int64_t kLongestCountedSync = 100 * sys::kMillisecond;

struct RecorderState {
  // The id of the thread whose turn it is, with FUTEX_WAITERS if others sleep.
  sys::Futex turn{0};
  pid_t process = 0;
  Log log;
  Log guests_log;
  dev_t device = 0;
  uint64_t epoch = 0;
  bool is_cut_off = false;  // From this epoch's log.
  bool has_unsynced = false;
  int64_t last_sync = 0;
  int64_t sync_interval = 0;
  uint64_t size_at_last_look = 0;

  Room room;
};

constinit RecorderState state;
// The id of the thread that this memory belongs to. A guest has the same memory and another id.
[[gnu::tls_model("initial-exec")]] constinit thread_local pid_t known_tid = 0;
constinit Places current_places;
constinit Tallies own_tallies;
constinit Workspace workspace;
// It is never destroyed, since the program's exit handlers change files too. Zeros are an empty one.
alignas(KnownFiles) constinit char known_files[sizeof(KnownFiles)] = {};

// For a process that can't reach the log. An empty log refuses every restart, and this needs no descriptor.
[[gnu::noinline]] void empty_the_log() {
  sys::call(SYS_truncate,
            sys::FixedText<PATH_MAX>("{}/{}", state.log.folder(), log_path(state.epoch).view()).c_str(), 0);
}

void cut_off() {
  empty_the_log();
  state.is_cut_off = true;
}

sys::FixedText<160> with_error(std::string_view reason, int error) {
  if (error == ENOSPC || error == EDQUOT) return sys::FixedText<160>("the disk was full");
  if (error == EFBIG) return sys::FixedText<160>("{} under the limit of ulimit -f", reason);
  return sys::FixedText<160>(error != 0 ? "{} (error {})" : "{}", reason, error);
}

}  // namespace

FileState state_of(const struct stat& status) {
  return {status.st_mode, static_cast<uint64_t>(status.st_size), sys::to_nanoseconds(status.st_mtim),
          status.st_ino};
}

Session::Session() : Session(sys::set_signal_mask(sys::kAllSignals)) {}

Session::Session(sys::SignalSet threads_mask) : mask_(threads_mask) {
  const pid_t self = sys::own_tid();
  is_guest_ = recorder_status.recording && self != known_tid && sys::own_pid() != state.process;
  if (recorder_status.recording && !is_guest_) known_tid = self;
  log_ = is_guest_ ? &state.guests_log : &state.log;
  take_turn(self);
  if (has_turn_) arrival.deliver(recorder_status.generation, files());
}

bool Session::is_in_guest() { return sys::own_pid() != state.process; }

void Session::take_turn(uint32_t self) {
  for (int naps = 0;; ++naps) {
    uint32_t holder = 0;
    if (state.turn.compare_exchange_strong(holder, naps == 0 ? self : self | FUTEX_WAITERS)) break;
    // A vfork child may be killed in its turn.
    if (naps > 0 && sys::call(SYS_kill, holder & FUTEX_TID_MASK, 0) == -ESRCH) {
      state.turn.compare_exchange_strong(holder, 0);
      continue;
    }
    // After a fork that ran no handlers, the turn may be that of a thread in the parent, and never end here.
    if (is_guest_ && naps > kLockPatience / sys::kSecond) return empty_the_log();
    const timespec a_second = sys::to_timespec(sys::kSecond);
    if (state.turn.compare_exchange_strong(holder, holder | FUTEX_WAITERS))
      sys::futex_wait(state.turn, holder | FUTEX_WAITERS, &a_second);
  }
  has_turn_ = true;
}

Session::~Session() {
  if (holds_lock_) log().unlock();
  if (has_added_) sync_if_due();
  if (has_turn_) {
    if (is_guest_) log().close();
    if ((state.turn.exchange(0) & FUTEX_WAITERS) != 0) sys::futex_wake(state.turn, 1);
  }
  if (!keeps_signals_blocked_) sys::set_signal_mask(mask_);
}

void Session::keep_signals_blocked(Pending& pending) {
  keeps_signals_blocked_ = pending.blocks_signals = true;
  pending.mask = mask_;
}

bool Session::lock_log() { return lock_log_within(kLockPatience); }
bool Session::lock_log_if_free() { return lock_log_within(0); }

bool Session::lock_log_within(int64_t patience_ns) {
  if (!has_turn_ || !recorder_status.recording || state.is_cut_off) return false;
  if (holds_lock_) return !log().is_given_up();
  if (is_guest_) log().forget();
  int error = is_guest_ ? log().open(state.log.folder()) : 0;
  if (error == 0) error = log().lock(patience_ns, Log::IfStopped::pass);
  if (error == ENOENT) {
    stop_recording();
  } else if (error != 0 && patience_ns != 0) {
    cut_off();
  }
  if (error != 0) return false;
  holds_lock_ = true;
  if (log().epoch() != state.epoch) follow_log();
  return !log().is_given_up();
}

bool Session::add(const RecordView& record, std::string_view data, uint64_t kept_bytes) {
  if (log().is_given_up()) return false;
  if (room().make(log(), 0, false) != Room::Answer::fits) {
    give_up(record.path, "the history reached HKC_HISTORY_LIMIT");
  } else if (const int error = log().append(record, data, kept_bytes)) {
    give_up(record.path, "the history could not be written", error);
  }
  has_added_ = state.has_unsynced = true;
  return !log().is_given_up();
}

bool Session::add_for(Pending& pending, const RecordView& record, uint64_t kept_bytes) {
  if (!add(record, {}, kept_bytes)) return false;
  pending.frames[pending.frame_count++] = log().last_appended_at();
  return true;
}

void Session::sync() {
  has_added_ = state.has_unsynced = false;
  const int64_t start = sys::time_of_day();
  // Some file systems have no syncs.
  if (const int error = log().sync(); error != 0 && error != EINVAL) cut_off();
  state.last_sync = sys::time_of_day();
  state.sync_interval = std::min(state.last_sync - start, kLongestCountedSync) * kSyncShare;
}

void Session::sync_if_due() {
  if (const int64_t since = sys::time_of_day() - state.last_sync; since < 0 || since >= state.sync_interval)
    sync();
}

void Session::sync_the_rest() { has_added_ = state.has_unsynced && !is_guest_; }

void Session::sync_for_children() {
  if (std::exchange(state.size_at_last_look, log().size()) != log().size())
    has_added_ = state.has_unsynced = true;
}

void Session::lose(std::string_view path, const FileState& before, std::string_view reason, int error) {
  if (add({Action::lost, path, with_error(reason, error).view(), before})) sync();
}

bool Session::make_room(std::string_view path, const FileState& before, uint64_t bytes, bool takes_disk) {
  const Room::Answer answer = room().make(log(), bytes, takes_disk);
  if (answer == Room::Answer::over_limit)
    lose(path, before, "its old contents did not fit in HKC_HISTORY_LIMIT");
  if (answer == Room::Answer::disk_full) lose(path, before, "", ENOSPC);
  return answer == Room::Answer::fits;
}

void Session::give_up(std::string_view path, std::string_view reason, int error) {
  log().give_up(path, with_error(reason, error).view());
}

KnownFiles& Session::files() { return *reinterpret_cast<KnownFiles*>(known_files); }
Tallies& Session::tallies() { return own_tallies; }
Room& Session::room() { return state.room; }
Places& Session::places() { return current_places; }
Workspace& Session::work() { return workspace; }
bool Session::is_on_historys_disk(const struct stat& file) { return file.st_dev == state.device; }
bool Session::owns_descriptor(int fd) { return state.log.owns_descriptor(fd); }

void Session::follow_log() {
  forget_files();
  state.epoch = log().epoch();
  state.sync_interval = 0;
  state.has_unsynced = false;
  room().start_epoch();
  if (const std::optional<RecordView> began = log().first_record()) {
    places().assign(began->other);
    room().set_limit(began->length);
  }
}

void Session::start_recording() {
  struct stat folder = {};
  sys::call(SYS_fstat, log().folder_fd(), &folder);
  state.device = folder.st_dev;
  state.process = sys::own_pid();
  state.is_cut_off = false;
  follow_log();
  recorder_status.recording = true;
}

void Session::stop_recording() {
  recorder_status.recording = false;
  room().close_for_requests();
  forget_files();
  log().close();
}

void Session::forget_files() {
  ++recorder_status.generation;
  holds::let_go();
  own_tallies.retire();
  std::destroy_at(&files());
  std::construct_at(&files());
}

// Their memory is left as it is. After a fork another thread may have been changing it, and a restart lacks
// it.
void Session::abandon_tables() {
  state.turn = 0;
  ++recorder_status.generation;
  holds::forget();
  own_tallies = {};
  std::construct_at(&files());
}

void Session::reset_after_fork() {
  state.turn = 0;
  if (!recorder_status.recording) return;
  state.process = sys::own_pid();
  room().close_for_requests();
  own_tallies.retire();
  abandon_tables();
}

void Session::reset_after_restart() {
  recorder_status.recording = false;
  abandon_tables();
  state.log.forget();
}

}  // namespace hkc::history
