#include "src/host/stopped/capture.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "src/history/moves/moves.h"
#include "src/history/recorder/epochs.h"
#include "src/host/records/tree.h"
#include "src/host/stopped/background.h"
#include "src/host/stopped/common/family.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/common/new_environment.h"
#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/host/stopped/self/go_runtime.h"
#include "src/host/stopped/self/process_times.h"
#include "src/ids/ids.h"
#include "src/sys/fault.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

class FlushedAlone final : public FlushedImage {
 public:
  explicit FlushedAlone(image::RawWriter& writer) : writer_(writer) {}

  bool commit() noexcept override { return writer_.commit(); }
  void end_other_processes() noexcept override {}

 private:
  image::RawWriter& writer_;
};

}  // namespace

Capture::Capture(image::RawWriter& writer, files::Snapshot& files, const CaptureOptions& options)
    : writer_(&writer), files_(files), options_(options), record_{.cpu = options.cpu} {}

Capture::Capture(const Invitation& invitation, sys::SignalSet apps_mask, files::Snapshot& files,
                 const CaptureOptions& options)
    : files_(files),
      options_(options),
      invitation_(invitation),
      stop_signal_(invitation.stop_signal),
      record_{.cpu = options.cpu} {
  threads_.self().mask = apps_mask;
}

Capture::Ending Capture::run() noexcept {
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  const Ending ending = with_threads_stopped();
  clones_end_.reset();  // Before the app can fork with it.
  stopped_children_.await();
  stop_again();
  sys::await_apps_calls_again();
  threads_.release();
  sys::set_signal_mask(mask);
  return ending;
}

[[gnu::noinline]] Capture::Ending Capture::with_threads_stopped() {
  if (threads_.stop(refusal_)) passes("stop-threads");
  if (hkc_save_context(&threads_.self().context)) {
    resume();
    return Ending::restarted;
  }
  if (invitation_) return save_as_invited();
  if (refusal_ || !make_watch_on_clone()) return Ending::refused;
  has_family_ = has_family();
  return has_family_ ? save_as_root() : save_alone();
}

// Only now, or a child that the app forked meanwhile would keep the pipe open for as long as it lived.
bool Capture::make_watch_on_clone() {
  int ends[2];
  if (const long failure = sys::call(SYS_pipe2, ends, O_CLOEXEC))
    return refusal_.failed_to("make a pipe", failure);
  watch_on_clone_ = files::OwnFd::try_adopt(Fd(ends[0]));
  clones_end_ = files::OwnFd::try_adopt(Fd(ends[1]));
  return (watch_on_clone_ && clones_end_) || refusal_.failed_to("make a pipe", -EMFILE);
}

// Every thread is still in a handler, so the app runs no instruction.
void Capture::stop_again() const {
  if (stop_signal_ != 0) stop_process(stop_signal_);
}

bool Capture::capture_kernel_state() {
  if (!timers_.capture(refusal_)) return false;
  // A timer that fires in between would be saved both as running and as pending.
  for (int tries = 0; tries < 4; ++tries) {
    if (!capture_pending_signals()) return refusal_.failed_to("list the pending signals", -ENOMEM);
    if (tries == 3 || !timers_.refresh()) break;
  }
  actions_.capture();
  attributes_.capture();
  clocks_.capture();
  usage_.capture();
  times_ = times_of(sys::own_pid());
  record_.pid = ids::as_seen(sys::own_pid());
  for (const Thread* thread = threads_.first(); thread; thread = thread->next) {
    record_.highest_tid = std::max({record_.highest_tid, record_.pid, thread->seen_tid});
  }
  record_.entry = reinterpret_cast<uintptr_t>(&StoppedThreads::enter);
  record_.fs_base = threads_.self().fs_base;
  record_.monotonic_ns = clocks_.monotonic();
  record_.boottime_ns = clocks_.boottime();
  return true;
}

bool Capture::capture_pending_signals() {
  note_pending_for_the_process();
  threads_.run_on_others([](Thread& thread) { thread.pending.capture(); });
  threads_.self().pending.capture();
  sys::SignalSet deliverable = 0;
  for (const Thread* thread = threads_.first(); thread; thread = thread->next) {
    if (thread->pending.failed()) return false;
    deliverable |= ~thread->mask;
  }
  pending_.capture(deliverable, has_family_);
  threads_.self().pending.restore();
  return !pending_.failed();
}

// This maps and unmaps memory, so it comes before the mappings are listed.
bool Capture::prepare_files() {
  history::prepare_for_snapshot();
  return files_.read_open_folders() || refusal_.failed_to("read the open folders", -ENOMEM);
}

[[gnu::noinline]] Capture::Ending Capture::save_alone() {
  MemorySnapshot memory(writer_, options_.own_memory, refusal_);
  if (!capture_kernel_state() || !meet_group()) return Ending::refused;
  if (!prepare_files()) return Ending::refused;
  if (!memory.list() || !memory.find_followed_files(followed_) || !passes("list-memory"))
    return Ending::refused;
  memory.for_each_shared([&](const Mapping& m, bool anonymous) {
    if (anonymous) return;
    files_.add_mapping(
        {m.start, m.size, m.offset, m.device, m.inode, (m.protection & PROT_WRITE) != 0, m.name});
  });
  if (!files_.capture(options_.own_descriptors)) return Ending::refused_for_files;
  if (!meet_group()) return Ending::refused;
  if (start_clone(memory)) return Ending::taken;
  if (!add_to_image(memory)) return Ending::refused;
  // The writer keeps its own failures, for the caller to find.
  writer_->flush();
  FlushedAlone flushed(*writer_);
  if (options_.hooks != nullptr) options_.hooks->image_flushed(flushed);
  return Ending::taken;
}

bool Capture::start_clone(MemorySnapshot& memory) {
  if (!has_room_for_clone(options_.free_memory, memory.background_cost()) ||
      !memory.copy_what_a_clone_misses())
    return false;
  const auto writers = writer_->own_descriptors();
  const int keep[] = {writers[0], writers[1], clones_end_.get()};
  const pid_t clone = clone_writer(keep);
  if (clone == 0) sys::call(SYS_exit_group, write_in_clone(memory) ? 0 : 1);
  clone_ = std::max(clone, 0);
  return clone_ != 0;
}

bool Capture::write_in_clone(MemorySnapshot& memory) {
  if (!add_to_image(memory) || !writer_->flush()) return false;
  if (memory.check_data_files()) return writer_->commit();
  writer_->abort(refusal_.text());
  return false;
}

bool Capture::add_to_image(MemorySnapshot& memory) {
  if (const int code = files_.finish()) refusal_.failed_to("sync the program's output files", -code);
  if (refusal_ || !memory.find_pages(record_) || !passes("save-memory")) {
    writer_->abort(refusal_.text(), refusal_.os_error());
    return false;
  }
  memory.add_to(*writer_);
  const std::string_view files = files_.records();
  writer_->add(kFilesSection, 0, files.data(), files.size());
  return true;
}

void Capture::resume() {
  hand_over_ = &threads_.rejoin();
  if (writer_ != nullptr) writer_->forget();
  FileHashCache::forget();
  show_that_hkc_is_loaded();
  refusal_ = {};
  actions_.restore();
  clocks_.restore(*hand_over_);
  if (clocks_are_offset()) redirect_go_clock();
  resume_files();
  change_environment(*hand_over_);
  followed_.map_again();
  if (!files_.show_old_identities()) give_up("the restart failed: out of memory");
  threads_.finish_ids();
  adopt_earlier_times(*hand_over_, times_);
  usage_.restore();
  threads_.self().usage.restore();
  attributes_.restore();
  pending_.restore();
  threads_.self().pending.restore();
  if (invitation_) KernelDeadline::update_on_this_thread();
  threads_.run_on_others([](Thread& thread) {
    thread.pending.restore();
    thread.usage.restore();
    KernelDeadline::update_on_this_thread();
  });
  timers_.restore(threads_.first());
  if (options_.restarts != nullptr) ++*options_.restarts;
  await_start();
  history::finish_notes();  // Until this, a failure makes hkc-restart put the files back as it found them.
  confine_again();
}

// This comes last, since it may forbid any of the rest.
void Capture::confine_again() {
  threads_.self().credentials.restore();
  threads_.run_on_others([](Thread& thread) { thread.credentials.restore(); });
  attributes_.restore_dumpable();
  SavedSandbox::restore_for_all_threads();
  threads_.self().sandbox.restore();
  threads_.run_on_others([](Thread& thread) { thread.sandbox.restore(); });
}

void Capture::resume_files() {
  std::string_view history_folder;
  for_each_value(*hand_over_, [&](std::string_view name, std::string_view value) {
    if (name == files::kHistoryKey) history_folder = value;
    if (name == history::kMovedKey && !history::add_move(value))
      give_up("the restart failed: the program's paths have been mapped too often");
  });
  history::end_stage();
  const files::LateSteps::Fault fault = files_.resume_after_restart(history_folder);
  for_each_value(*hand_over_, [](std::string_view name, std::string_view value) {
    if (name != kStreamKey) return;
    const auto stream = static_cast<int>(sys::take_number(value));
    const uint64_t device = sys::take_number(value);
    files::inherit_as(stream, device, sys::take_number(value));
  });
  if (fault.doing == nullptr) return;
  const auto subject = fault.fd < 0 ? sys::FixedText<32>() : sys::FixedText<32>("descriptor {}: ", fault.fd);
  give_up(sys::FixedText<1024>("the restart failed: {}can't {} (error {})", subject.view(), fault.doing,
                               fault.os_error)
              .view());
}

// No member of a job runs until all are ready. If one fails, hkc-restart closes the line and says why.
void Capture::await_start() {
  for_each_value(*hand_over_, [](std::string_view name, std::string_view value) {
    if (name != kStartLineKey) return;
    const Fd line(static_cast<int>(sys::to_number(value)));
    char byte = kReadyAtStartLine;
    sys::call(SYS_sendto, line.get(), &byte, 1, MSG_NOSIGNAL, 0, 0);
    if (sys::call(SYS_read, line.get(), &byte, 1) != 1) sys::call(SYS_exit_group, kExitFailure);
  });
}

bool Capture::meet_group() {
  return options_.hooks == nullptr || options_.hooks->meet_group() ||
         refusal_.because("", "another process has refused");
}

bool Capture::passes(std::string_view fault_point) {
  return !sys::fault_at(fault_point) || refusal_.because("", "injected fault at {}", fault_point);
}

}  // namespace hkc::host
