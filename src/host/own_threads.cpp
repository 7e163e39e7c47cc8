#include "src/host/own_threads.h"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "src/host/stopped/process/signals.h"
#include "src/sys/fd_turns.h"
#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

std::atomic<uint64_t> own_count;
void (*stop_own)() = nullptr;
void (*start_own)() = nullptr;

struct Mark {
  Mark() {
    ++own_count;
    sys::on_own_thread = true;
  }
  ~Mark() { --own_count; }
};

// The root has a thread of hkc's, which may not be marked yet.
bool is_the_root() { return sys::JobMark::own().is_root(sys::own_pid()); }

uint64_t live_threads() {
  sys::MappedVector<char> text;
  sys::read_proc("/proc/self/status", text);
  // Unknown counts as many.
  return text.empty()
             ? UINT64_MAX
             : sys::number_after(text.bytes(), "\nThreads:") - (sys::has_exited(text.bytes()) ? 1 : 0);
}

void* watch_for_the_last_thread(void*) {
  mark_own_thread();
  for (;; sys::nap(20 * sys::kMillisecond)) {
    const uint64_t own = own_count;
    if (live_threads() == own && own_count == own) std::exit(0);
  }
}

}  // namespace

void mark_own_thread() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { own_count = 0; });
  thread_local const Mark mark;
}

bool has_own_threads() { return own_count != 0; }

void on_need_for_one_thread(void (*stop)(), void (*start)()) {
  stop_own = stop;
  start_own = start;
}

void end_own_threads() {
  if (stop_own != nullptr) stop_own();
}

void exit_with_the_apps_last_thread() {
  if (!is_the_root() && own_count == 0) return;
  const sys::SignalSet mask = sys::set_signal_mask(~sys::signal_bit(kStopSignal));
  pthread_t watcher = {};
  if (pthread_create(&watcher, nullptr, watch_for_the_last_thread, nullptr) == 0) pthread_detach(watcher);
  sys::set_signal_mask(mask);
}

WithoutOwnThreads::WithoutOwnThreads() {
  if (!stop_own || !claimed_signals() || (!is_the_root() && own_count == 0)) return;
  // With more threads of its own, the app would get the same answer anyway. One of hkc's may not be marked
  // yet.
  if (live_threads() > 1 + std::max<uint64_t>(own_count, 1)) return;
  stop_own();
  stopped_ = true;
  // A joined thread is still in the kernel for a moment.
  for (int tries = 0; tries < 1000 && live_threads() > 1; ++tries) sys::nap(sys::kMillisecond);
}

WithoutOwnThreads::~WithoutOwnThreads() {
  const int saved_errno = errno;
  if (stopped_) start_own();
  errno = saved_errno;
}

}  // namespace hkc::host
