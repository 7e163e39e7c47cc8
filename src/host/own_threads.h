// Keeping hkc's threads from changing what the app does. For the libc hooks.
#pragma once

namespace hkc::host {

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
