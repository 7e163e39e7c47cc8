// The order of steps in a snapshot, and in the restarted process.
#include <fcntl.h>
#include <unistd.h>

#include "src/base/fault.h"
#include "src/base/process/memory.h"
#include "src/base/settings/settings.h"
#include "src/host/attributes.h"
#include "src/host/background.h"
#include "src/host/children.h"
#include "src/host/clock.h"
#include "src/host/cpu.h"
#include "src/host/files/appended.h"
#include "src/host/files/scratch_heap.h"
#include "src/host/held_locks.h"
#include "src/host/mapped_file.h"
#include "src/host/memory.h"
#include "src/host/process.h"
#include "src/host/signals.h"
#include "src/host/stop.h"
#include "src/host/timers.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr uint64_t kRoomForTheWriter = 64 << 20;

bool (*meet_hook)() = nullptr;

// Calls `visit` with each name and value. It allocates nothing itself.
template <class Visit>
void for_each_value(const HandOver& hand_over, const Visit& visit) {
  for (std::string_view text(hand_over.values, hand_over.values_size); !text.empty();) {
    const std::string_view entry = text.substr(0, text.find('\0'));
    const size_t equals = entry.find('=');
    visit(entry.substr(0, equals), entry.substr(equals + 1));
    text.remove_prefix(entry.size() + 1);
  }
}

// For ordinary code, while threads are stopped.
template <class Words>
void run_last_words(const Words& words) {
  files::ScratchHeap heap;
  const files::ScratchHeap::Scope scope(heap);
  static_cast<void>(attempt(words));
}

// This object is in the image: the restarted process restores itself from it.
class Job {
 public:
  Job(image::Writer& writer, const SnapshotOptions& options);

  std::variant<Taken, Restarted> run();

 private:
  // From here to resume(), other threads are stopped, and may hold any lock.
  enum class Ending { refused, taken, restarted };
  Ending with_threads_stopped();
  bool capture_kernel_state();
  bool capture_pending_signals();
  bool save();
  bool add_to_image(MemorySnapshot& memory);
  bool write_in_clone(MemorySnapshot& memory);
  void resume();
  bool meet_others();
  bool passes(const char* fault_point);

  image::Writer& writer_;
  files::Snapshot files_;
  uint64_t room_;
  const std::function<void()>& before_release_;
  StoppedHooks* hooks_;
  std::vector<int> own_descriptors_;
  image::MemoryRange own_memory_;
  files::OwnFd ended_;
  files::OwnFd ended_writers_end_;
  pid_t clone_ = 0;
  bool files_refused_ = false;
  Refusal refusal_;
  const HandOver* hand_over_ = nullptr;

  ProcessRecord record_;
  StoppedThreads threads_;
  SavedActions actions_;
  SavedAttributes attributes_;
  SavedClocks clocks_;
  SavedTimers timers_;
  PendingSignals pending_{PendingSignals::Queue::process};
};

Job::Job(image::Writer& writer, const SnapshotOptions& options)
    : writer_(writer),
      files_(settings().sockets, options.run_lock),
      room_(options.foreground ? 0 : available_memory()),
      before_release_(options.before_release),
      hooks_(options.hooks),
      own_descriptors_(options.own_descriptors),
      own_memory_(options.own_memory) {
  for (const int fd : writer.own_descriptors()) own_descriptors_.push_back(fd);
  {
    const sys::BorrowedNumbers turn;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fail(os_error("cannot make a pipe"));
    Fd writers_end(ends[1]);
    ended_ = files::OwnFd::adopt(Fd(ends[0])).value();
    ended_writers_end_ = files::OwnFd::adopt(std::move(writers_end)).value();
  }
  static const CpuRecord first_cpu = this_cpu();  // By which the libraries chose their code.
  record_.cpu = first_cpu;
  FileHashCache::prepare();
}

std::variant<Taken, Restarted> Job::run() {
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  const Ending ending = with_threads_stopped();
  ended_writers_end_.reset();
  threads_.release();
  sys::set_signal_mask(mask);
  if (ending == Ending::refused) fail(files_refused_ ? files_.refusal() : refusal_.error());
  if (ending == Ending::taken) return Taken{clone_, std::move(ended_)};
  Restarted restarted;
  for_each_value(*hand_over_, [&](auto name, auto value) { restarted.values.emplace(name, value); });
  sys::call(SYS_munmap, hand_over_->restorer_start, hand_over_->restorer_size);
  return restarted;
}

[[gnu::noinline]] Job::Ending Job::with_threads_stopped() {
  if (!threads_.stop(refusal_) || !passes("stop-threads") || !capture_kernel_state()) return Ending::refused;
  if (!hkc_save_context(&threads_.self().context)) return save() ? Ending::taken : Ending::refused;
  resume();
  return Ending::restarted;
}

bool Job::capture_kernel_state() {
  if (!check_no_children(refusal_) || !timers_.capture(refusal_)) return false;
  // A timer that fires in between would be saved both as running and as pending.
  for (int tries = 0; tries < 4; ++tries) {
    if (!capture_pending_signals()) return refusal_.failed_to("list the pending signals", -ENOMEM);
    if (tries == 3 || !timers_.refresh()) break;
  }
  actions_.capture();
  attributes_.capture();
  clocks_.capture();
  record_.pid = sys::own_pid();
  for (const Thread* thread = threads_.first(); thread; thread = thread->next) {
    record_.highest_tid = std::max({record_.highest_tid, record_.pid, thread->tid});
  }
  record_.entry = reinterpret_cast<uintptr_t>(&StoppedThreads::enter);
  record_.fs_base = threads_.self().fs_base;
  record_.monotonic_ns = clocks_.monotonic();
  record_.boottime_ns = clocks_.boottime();
  return true;
}

bool Job::capture_pending_signals() {
  note_pending_for_the_process();
  threads_.run_on_others([](Thread& thread) { thread.pending.capture(); });
  sys::SignalSet deliverable = 0;
  for (const Thread* thread = threads_.first(); thread; thread = thread->next) {
    if (thread->pending.failed()) return false;
    deliverable |= ~thread->mask;
  }
  pending_.capture(deliverable);
  return !pending_.failed();
}

[[gnu::noinline]] bool Job::save() {
  if (!meet_others()) return false;
  MemorySnapshot memory(writer_, own_memory_, refusal_);
  if (!memory.list(files_) || !passes("list-memory")) return false;
  files_refused_ = !files_.capture(own_descriptors_);
  if (files_refused_ || !meet_others()) return false;

  if (room_ > memory.background_cost() + kRoomForTheWriter && memory.copy_what_a_clone_misses()) {
    const auto writers = writer_.own_descriptors();
    int keep[] = {writers[0], writers[1], ended_writers_end_.get()};
    const pid_t clone = fault_at("clone-writer") ? -ENOMEM : clone_writer(keep);
    if (clone == 0) sys::call(SYS_exit_group, write_in_clone(memory) ? 0 : 1);
    clone_ = std::max(clone, 0);
    if (clone_) return true;
  }
  // The writer keeps its own failures, for the caller to find.
  if (add_to_image(memory)) writer_.flush();
  if (!refusal_ && before_release_) run_last_words(before_release_);
  if (!refusal_ && hooks_ != nullptr) hooks_->image_flushed();
  return !refusal_;
}

bool Job::add_to_image(MemorySnapshot& memory) {
  if (const int code = files_.finish()) refusal_.failed_to("sync the program's output files", -code);
  if (refusal_ || !memory.save(record_) || !passes("save-memory")) {
    writer_.abort(refusal_.text(), refusal_.os_error());
    return false;
  }
  const std::string_view files = files_.records();
  writer_.add(kFilesSection, 0, files.data(), files.size());
  return true;
}

bool Job::write_in_clone(MemorySnapshot& memory) {
  if (!add_to_image(memory) || !writer_.flush()) return false;
  if (memory.check_data_files()) return writer_.commit();
  writer_.abort(refusal_.text());
  return false;
}

void Job::resume() {
  hand_over_ = &threads_.rejoin();
  HeldLocks::give_to_new_ids(threads_.first());
  writer_.forget();
  FileHashCache::forget();
  refusal_ = {};
  actions_.restore();
  clocks_.restore();
  if (!files_.resume_after_restart()) {
    run_last_words([&] { log_error("the restart failed: {}", files_.refusal().message()); });
    _exit(kExitFailure);
  }
  // Before the app runs, or its first appends would count as the other run's.
  for_each_value(*hand_over_, [](auto name, auto) {
    if (name == files::kPathsMappedKey) files::forget_appended();
  });
  attributes_.restore();
  pending_.restore();
  threads_.run_on_others([](Thread& thread) {
    thread.pending.restore();
    KernelDeadline::update_on_this_thread();
  });
  timers_.restore(threads_.first());
}

bool Job::meet_others() {
  bool met = meet_hook == nullptr;
  if (!met) run_last_words([&] { met = meet_hook(); });
  if (met && hooks_ != nullptr) met = hooks_->meet_group();
  return met || refusal_.because("", "another process has refused");
}

bool Job::passes(const char* fault_point) {
  return !fault_at(fault_point) || refusal_.because("", "injected fault at %s", fault_point);
}

}  // namespace

void on_files_recorded(bool (*meet)()) { meet_hook = meet; }

std::vector<Error> blockers() {
  std::vector<Error> found;
  // First, since a child is the likely reason for a pipe that leads outside.
  if (Refusal refusal; !check_no_children(refusal)) found.push_back(refusal.error());
  for (Error& blocker : files::blockers(settings().sockets)) found.push_back(std::move(blocker));
  for (Error& blocker : memory_blockers()) found.push_back(std::move(blocker));
  return found;
}

Result<std::variant<Taken, Restarted>> snapshot(image::Writer& writer, const SnapshotOptions& options) {
  return attempt([&] { return Job(writer, options).run(); });
}

}  // namespace hkc::host
