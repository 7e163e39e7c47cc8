// Each thread has a stack of hkc's, since the one that it runs on may have no room for a signal, as in Go or
// in a coroutine.
//
// It is the thread's alternate signal stack, unless the app has set one. That may be small too, so hkc's
// handlers move over at once.
#pragma once

#include <atomic>
#include <csignal>
#include <cstddef>

namespace hkc::host {

// It lies at the top of the stack.
struct alignas(64) OwnStack {
  static constexpr size_t kBytes = 256 << 10;

  // Null if there is no memory.
  static OwnStack* make();
  // On the thread that is to have it, and when that ends.
  void adopt();
  void give_back();

  char* bottom() { return reinterpret_cast<char*>(this + 1) - kBytes; }

  std::atomic<bool> is_in_use = false;      // A thread from a bare clone() shares its maker's.
  stack_t apps = {nullptr, SS_DISABLE, 0};  // What the app has asked for, while this stands in.
};

// For the hook on sigaltstack(). Returns 0, or minus an error number.
long swap_alternate_stack(const stack_t* wanted, stack_t* old);

// False on a thread that libc knows nothing of, where no thread-local variable may be touched.
bool has_libc_storage();

void run_on_own_stack(long (*work)(const void*), const void* context);

// All signals must be blocked.
template <class Work>
void on_own_stack(const Work& work) {
  run_on_own_stack([](const void* context) { return (*static_cast<const Work*>(context))(), 0L; }, &work);
}

}  // namespace hkc::host
