// Keeping hkc's threads from changing what the app does.
#pragma once

namespace hkc::host {

// Call first on each thread that hkc starts. When only such threads are left, because the app's main() called
// pthread_exit and its other threads ended, the process exits with status 0.
void mark_own_thread();
bool has_own_threads();

// unshare(2) and setns(2) need a process with one thread, so their hooks call `stop` before and `start`
// after. `stop` joins hkc's threads.
void on_need_for_one_thread(void (*stop)(), void (*start)());

// For good.
void end_own_threads();

// The main thread is about to exit. glibc ends a process with its last thread, but would count hkc's.
void exit_with_the_apps_last_thread();

// While one lives, the process has none of hkc's threads.
class WithoutOwnThreads {
 public:
  WithoutOwnThreads();
  WithoutOwnThreads(const WithoutOwnThreads&) = delete;
  WithoutOwnThreads& operator=(const WithoutOwnThreads&) = delete;
  ~WithoutOwnThreads();

 private:
  bool stopped_ = false;
};

}  // namespace hkc::host
