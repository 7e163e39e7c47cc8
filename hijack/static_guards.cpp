// The guards of this library's function-local statics, in place of libstdc++'s.
//
// The app may fork while one of hkc's threads is initialising such a variable. With libstdc++'s guards the
// child would wait for ever for a thread that it does not have. With these it initialises the variable
// itself.
#include <cxxabi.h>
#include <pthread.h>

#include "src/sys/futex.h"

namespace {

using hkc::sys::Futex;

struct Guard {
  std::atomic<uint8_t> done;  // Where the ABI has it: compiled code tests it inline.
  Futex claim;                // The generation in which a thread is initialising the variable, or zero.
};
static_assert(sizeof(Guard) == sizeof(__cxxabiv1::__guard));

// Not the pid, which a restart may change.
constinit std::atomic<uint32_t> generation{1};

// A child's handlers run in the order of their registration, and hkc's others use statics.
[[gnu::constructor(101)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++generation; });
}

Guard& guard_at(__cxxabiv1::__guard* word) { return *reinterpret_cast<Guard*>(word); }

void give_up_claim(Guard& guard) {
  guard.claim = 0;
  hkc::sys::futex_wake(guard.claim);
}

}  // namespace

namespace __cxxabiv1 {  // NOLINT(bugprone-reserved-identifier)

extern "C" int __cxa_guard_acquire(__guard* word) {
  Guard& guard = guard_at(word);
  for (;;) {
    const uint32_t ours = generation;
    if (guard.claim.exchange(ours) != ours) break;
    hkc::sys::futex_wait(guard.claim, ours);
  }
  if (guard.done == 0) return 1;
  give_up_claim(guard);
  return 0;
}

extern "C" void __cxa_guard_release(__guard* word) noexcept {
  guard_at(word).done = 1;
  give_up_claim(guard_at(word));
}

extern "C" void __cxa_guard_abort(__guard* word) noexcept { give_up_claim(guard_at(word)); }

}  // namespace __cxxabiv1
