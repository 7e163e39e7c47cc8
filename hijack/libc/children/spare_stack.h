// Following a child takes tens of KiB for paths and lists, and a thread's whole stack may be 16 KiB. So that
// work is done on another stack. If there is no memory for one, it is done in place.
#pragma once

#include <cstddef>

namespace hkc::hijack {

// Refers to a function object that returns a long.
class StackWork {
 public:
  template <class Work>
  StackWork(const Work& work)
      : run_([](const void* context) -> long { return (*static_cast<const Work*>(context))(); }),
        context_(&work) {}

  long run_here() const { return run_(context_); }
  long run_below(char* top) const;

 private:
  long (*run_)(const void*);
  const void* context_;
};

// `entries` is the length of the lists that `work` copies. It runs with all signals blocked.
long on_spare_stack(size_t entries, StackWork work);

// For work that may exec, with the caller's signal mask. A vfork child can't unmap what it execs from, so
// this stack stays, for the next time that a thread at the same address asks.
long on_lasting_stack(size_t entries, StackWork work);

}  // namespace hkc::hijack
