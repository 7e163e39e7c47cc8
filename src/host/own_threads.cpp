#include "src/host/own_threads.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>

#include "src/host/clock.h"
#include "src/host/proc.h"
#include "src/host/process.h"
#include "src/host/signals.h"

namespace hkc::host {
namespace {

std::atomic<uint64_t> own_count;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool marked = false;
void (*stop_own)() = nullptr;
void (*start_own)() = nullptr;

struct Mark {
  Mark() {
    ++own_count;
    marked = true;
  }
  ~Mark() { --own_count; }
};

uint64_t live_threads() {
  Scratch<char> text;
  read_proc("/proc/self/status", text);
  // Unknown counts as many.
  return text.empty() ? UINT64_MAX
                      : number_after(text.bytes(), "\nThreads:") - (has_exited(text.bytes()) ? 1 : 0);
}

void nap(int64_t nanoseconds) {
  const timespec time = to_timespec(nanoseconds);
  raw(SYS_nanosleep, &time, 0);
}

void* watch_for_the_last_thread(void*) {
  mark_own_thread();
  for (;; nap(20 * kMillisecond)) {
    const uint64_t own = own_count;
    if (live_threads() == own && own_count == own) std::exit(0);
  }
}

}  // namespace

void mark_own_thread() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { own_count = 0; });
  thread_local const Mark mark;
}

bool on_own_thread() { return marked; }

void on_need_for_one_thread(void (*stop)(), void (*start)()) {
  stop_own = stop;
  start_own = start;
}

void exit_with_the_apps_last_thread() {
  if (!claimed_signals() && own_count == 0) return;
  const SignalSet mask = set_signal_mask(~signal_bit(kStopSignal));
  pthread_t watcher = {};
  if (pthread_create(&watcher, nullptr, watch_for_the_last_thread, nullptr) == 0) pthread_detach(watcher);
  set_signal_mask(mask);
}

WithoutOwnThreads::WithoutOwnThreads() {
  if (!stop_own || !claimed_signals()) return;
  // With more threads of its own, the app would get the same answer anyway. One of hkc's may not be marked
  // yet.
  if (live_threads() > 1 + std::max<uint64_t>(own_count, 1)) return;
  stop_own();
  stopped_ = true;
  // A joined thread is still in the kernel for a moment.
  for (int tries = 0; tries < 1000 && live_threads() > 1; ++tries) nap(kMillisecond);
}

WithoutOwnThreads::~WithoutOwnThreads() {
  const int saved_errno = errno;
  if (stopped_) start_own();
  errno = saved_errno;
}

}  // namespace hkc::host
