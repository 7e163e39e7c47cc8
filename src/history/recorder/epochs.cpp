#include "src/history/recorder/epochs.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "src/history/recorder/contents.h"
#include "src/history/recorder/kept_links.h"
#include "src/history/recorder/session.h"
#include "src/history/recorder/state/descriptors.h"
#include "src/history/recorder/state/holds.h"
#include "src/history/recorder/state/status.h"
#include "src/history/recorder/target.h"
#include "src/sys/job_mark.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// The value is the inodes of the two streams, and the folder: "12,34,/path".
constexpr std::string_view kEntryName = "_HKC_HISTORY=";
constinit char entry[PATH_MAX + 64] = "_HKC_HISTORY=";
constinit const char* entrys_folder = "";

// What set_options() was last given, or else those of the first epoch that this process joined.
constinit bool has_options = false;
constinit Places next_places;
constinit uint64_t next_limit = 0;

constinit uint64_t last_begun = 0;
constinit bool has_restarted = false;

// This process's place in its job, as of the last checkpoint. A restart brings the same tree back.
enum class Company : uint8_t { alone, root, member };
constinit Company company = Company::alone;

Company find_company() {
  if (const sys::JobMark mark = sys::JobMark::own(); mark && !mark.is_root(sys::own_pid()))
    return Company::member;
  // This passes over hkc's writers, which are clones with no exit signal.
  siginfo_t child = {};
  const long found = sys::call(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT, 0);
  return found == -ECHILD ? Company::alone : Company::root;
}

// Relatives share the offsets of descriptors, and move them unannounced.
void heed_company(Session& session) {
  company == Company::alone ? descriptors::note_no_children() : descriptors::note_child();
  session.log().show_presence(company == Company::member);
}

void publish(std::string_view folder) {
  std::span<char> value = std::span(entry).subspan(kEntryName.size());
  const size_t size =
      folder.empty() ? 0 : sys::format_into(value, "{},{},{}", {stream_inodes[0], stream_inodes[1], folder});
  value[size] = 0;
  entrys_folder = value.data() + size - folder.size();
}

// Goes on in the latest epoch of the open log, with that epoch's options.
int enter_latest(Session& session) {
  Log& log = session.log();
  if (const int error = log.lock(60 * sys::kSecond, Log::IfStopped::pass)) return error;
  session.start_recording();
  log.unlock();
  if (!std::exchange(has_options, true)) {
    next_places.assign(Session::places().text());
    next_limit = Session::room().limit();
  }
  last_begun = log.epoch();
  publish(log.folder());
  return 0;
}

int begin_in_log(Log& log, uint64_t id, uint64_t first) {
  if (has_options) {
    return log.begin_epoch(
        {.action = Action::began, .other = next_places.text(), .number = id, .length = next_limit}, first);
  }
  // An epoch with no options would undo changes to shared caches, so this process can only join one.
  if (const int error = log.lock(60 * sys::kSecond)) return error;
  const std::optional<RecordView> latest = log.first_record();
  log.unlock();
  return latest && latest->number == id ? 0 : ENOENT;
}

void leave(Session& session) {
  session.stop_recording();
  publish("");
}

int enter_or_begin(Session& session, std::string_view folder, uint64_t id, uint64_t first) {
  int error = session.log().open(folder, Log::IfMissing::create);
  if (error == 0) error = enter_latest(session);
  if (error == ENOENT) {
    error = begin_in_log(session.log(), id, first);
    if (error == 0) error = enter_latest(session);
  }
  if (error != 0) leave(session);
  return error;
}

void note_descriptor(Session& session, int fd, bool is_stream) {
  const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
  const uint8_t use = flags < 0 ? 0 : use_of(static_cast<int>(flags));
  Target target(session);
  if ((flags & (O_ACCMODE | O_APPEND)) == O_RDWR)
    target.pass_over_shared_memory(Target::Occasion::epoch_begins);
  if (use == 0 || !target.find(fd, {})) return;
  if (const uint64_t inode = target.status().st_ino; is_stream && stream_inodes[0] != inode) {
    stream_inodes = {inode, stream_inodes[0]};
    publish(session.log().folder());
  }
  target.touch(use | (is_stream ? kStream : 0));
}

void finish_notes_in(Session& session) {
  if (!session.lock_log()) return;
  if (std::exchange(has_restarted, false)) session.add({.action = Action::resumed});
  session.sync();
  if (company != Company::member)
    Session::room().open_for_requests(session.log().size() + session.log().kept_bytes());
}

[[gnu::noinline]] bool may_have_lost_its_name(int fd) {
  if (descriptors::Facts facts; descriptors::load(fd, recorder_status.generation, facts) && facts.is_new)
    return false;
  char name[1024];
  const sys::FixedText<48> link("/proc/thread-self/fd/{}", fd);
  const long size = sys::call(SYS_readlink, link.c_str(), name, sizeof name);
  return size == sizeof name || (size > 0 && std::string_view(name, size).ends_with(" (deleted)"));
}

}  // namespace

void set_options(const Options& options) noexcept {
  const Session session;
  next_places.assign(options.places);
  next_limit = options.limit;
  has_options = true;
  if (!recorder_status.recording) Session::places().assign(options.places);
}

int64_t recorded_job_start_ns() noexcept { return Session::places().job_start_ns(); }

void on_checkpoint_wanted(void (*ask)()) noexcept { Session::room().on_checkpoint_wanted(ask); }

void look_at_limit() noexcept {
  if (!recorder_status.recording) return;
  Session session;
  session.sync_the_rest();
  // Thousands of ranks must not take the lock for nothing.
  if (!descriptors::has_had_children() || !session.lock_log_if_free()) return;
  Session::room().make(session.log(), 0, false);
  session.sync_for_children();
}

// Outside the sleep there is no lease, since a checkpoint may keep this thread busy for any time.
void poll_as_sign_of_life(std::span<pollfd> fds, int64_t timeout_ns) noexcept {
  constexpr int64_t kBeat = 100 * sys::kMillisecond;
  // On a busy machine the thread may wake late.
  constexpr int64_t kMargin = 900 * sys::kMillisecond;
  for (;;) {
    const int64_t pause = holds::are_kept() ? std::min(timeout_ns, kBeat) : timeout_ns;
    holds::lease_until(sys::time_of_day() + pause + kMargin);
    timespec time = sys::to_timespec(pause);
    timeout_ns -= pause;
    if (sys::call(SYS_ppoll, fds.data(), fds.size(), &time, nullptr, 0) != 0 || timeout_ns <= 0) break;
  }
  holds::lease_until(0);
}

void note_exit() noexcept {
  // Other threads and other libraries' destructors still run.
  holds::lease_until(sys::time_of_day() + sys::kSecond);
}

int begin_at_start(std::string_view folder) noexcept {
  Session session;
  if (const int error = enter_or_begin(session, folder, 0, 0)) return error;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) note_descriptor(session, fd, true);
  finish_notes_in(session);
  return 0;
}

int join(std::string_view folder) noexcept {
  Session session;
  int error = session.log().open(folder);
  if (error == 0) error = enter_latest(session);
  if (error == ETIMEDOUT) session.log().empty_latest();
  if (error != 0) leave(session);
  Session::room().open_for_requests(0);
  return error;
}

int join_parent(std::string_view value) noexcept {
  for (uint64_t& inode : stream_inodes) inode = sys::take_number(value);
  // The parent shares the offsets of all that this process inherits.
  descriptors::note_child();
  const int error = join(value);
  if (error == 0) Session().log().show_presence(true);
  Session::room().close_for_requests();
  return error;
}

void stop_recording() noexcept {
  Session session;
  if (session.has_turn()) leave(session);
}

const char* current_folder() noexcept { return recorder_status.recording ? entrys_folder : ""; }

const char* environment_entry() noexcept { return entry; }

bool current_epoch(uint64_t& epoch) noexcept {
  if (!recorder_status.recording) return false;
  Session session;
  session.lock_log();
  if (session.holds_log()) epoch = session.log().epoch();
  return session.holds_log();
}

void prepare_for_snapshot() noexcept {
  const Session session;
  Session::forget_files();
}

Begun begin_epoch(std::string_view folder, uint64_t id) noexcept {
  Session session;
  Log& log = session.log();
  int error = log.open(folder, Log::IfMissing::create);
  if (error == 0) error = begin_in_log(log, id, last_begun + 1);
  if (error == 0) {
    stream_inodes = {};
    error = enter_latest(session);
  }
  if (error == 0) {
    company = find_company();
    heed_company(session);
    return {.epoch = log.epoch()};
  }
  if (!recorder_status.recording || log.open(entrys_folder) != 0) leave(session);
  return {.error = error};
}

void note_open_for_writing(int fd, bool is_stream) noexcept {
  Session session;
  note_descriptor(session, fd, is_stream);
}

void note_shared_mapping(const char* path, uint64_t offset, uint64_t length, bool in_image,
                         uint64_t address) noexcept {
  Session session;
  Pending pending{{.kind = Change::Kind::map,
                   .at = {.path = path},
                   .offset = static_cast<int64_t>(offset),
                   .length = in_image ? 0 : length}};
  protect_contents(session, pending);
  if (pending.hold != nullptr) holds::keep_for_mapping(*pending.hold, address, length);
}

void finish_notes() noexcept {
  Session session;
  finish_notes_in(session);
}

int resume_after_restart(std::string_view folder) noexcept {
  Session::reset_after_restart();
  stream_inodes = {};
  has_restarted = !folder.empty();
  Session session;
  if (folder.empty()) {
    leave(session);
    return 0;
  }
  const uint64_t id = sys::kernel_clock(CLOCK_REALTIME);
  if (const int error = enter_or_begin(session, folder, id, last_begun + 1)) return error;
  heed_company(session);
  // What the dead run kept would count against this one, and only an older epoch can give its room back.
  Log& log = session.log();
  const bool is_crowded =
      company != Company::member && log.size() + log.kept_bytes() > Session::room().limit() / 4;
  return is_crowded && begin_in_log(log, id, 0) == 0 ? enter_latest(session) : 0;
}

bool may_have_had_relatives() noexcept { return descriptors::may_have_children(); }

bool owns_descriptor(int fd) noexcept { return Session::owns_descriptor(fd); }

bool keeps_link_to(const struct stat& file) noexcept {
  if (!recorder_status.recording) return false;
  Session session;
  session.lock_log();
  if (!session.holds_log()) return false;
  const nlink_t count = find_kept_links(session.log().folder_fd(), file).count;
  return count != 0 && count >= file.st_nlink;
}

nlink_t programs_link_count(const struct stat& file, int fd) noexcept {
  nlink_t all = file.st_nlink;
  if (!recorder_status.recording || !S_ISREG(file.st_mode) || !Session::is_on_historys_disk(file)) return all;
  if (all > 1) {
    const nlink_t kept = count_marked_links(current_folder(), file, &all);
    return all - std::min(all, kept);
  }
  return all == 1 && fd >= 0 && may_have_lost_its_name(fd) && keeps_link_to(file) ? 0 : all;
}

bool is_left_alone(std::string_view path) noexcept {
  return may_be_shared_memory(path) || Session::places().leave_alone(path);
}

}  // namespace hkc::history
