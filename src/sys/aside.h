// Runs a function in a short-lived clone that shares the caller's memory, and has a copy of its descriptors.
//
// Closing any descriptor of a file drops all of a process's POSIX locks on that file. So hkc opens the app's
// files only in such a clone. The caller waits with all signals blocked, and the app sees no child.
#pragma once

namespace hkc::sys {

// Returns what `work` does, which is 0 or an error number, or else the reason why it could not run.
int run_aside(int (*work)(const void*), const void* context);

template <class Work>
int run_aside(const Work& work) {
  return run_aside([](const void* context) -> int { return (*static_cast<const Work*>(context))(); }, &work);
}

}  // namespace hkc::sys
