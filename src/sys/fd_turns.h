// Keeps hkc's threads from taking a descriptor number that the app counts on. A shell closes 1 and then fills
// it with dup2() or open(), and has no reason to expect a second thread.
//
// The kernel only ever gives out the lowest free number. So hkc holds that just until it has a high copy, and
// takes turns with the app's calls for that moment. All waits are bounded, and all of it is safe in a
// handler.
#pragma once

#include "src/sys/high_fd.h"

namespace hkc::sys {

// Whether hkc started the calling thread. Any other model of storage may call malloc at a thread's first use.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool on_own_thread = false;

// hkc's turn.
class BorrowedNumbers {
 public:
  BorrowedNumbers();
  BorrowedNumbers(const BorrowedNumbers&) = delete;
  BorrowedNumbers& operator=(const BorrowedNumbers&) = delete;
  ~BorrowedNumbers();
};

// What `make` returns: a descriptor, now at a high number and close-on-exec, or a negative one.
template <class Make>
int make_high(const Make& make) {
  const BorrowedNumbers turn;
  return tag_as_passing(move_high(make()));
}

// An open() may block for good or never return, so hkc does not wait long for one.
enum class AppCall { opens, duplicates };

// The app's turn. False if hkc has it; `force` takes it all the same.
bool try_apps_turn(AppCall call, bool force);
void end_apps_turn(AppCall call);
// Before the next try. Counts `naps`, and returns false once it is time to force.
bool await_apps_turn(int& naps);

// Calls that hkc gave up on because their threads were stopped are to be waited for again.
void await_apps_calls_again();

// In the child of a fork, whose other threads are gone.
void forget_turns();

}  // namespace hkc::sys
