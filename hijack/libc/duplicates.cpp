// Keeps the app's dup() and its kin from meeting a descriptor that one of hkc's threads has only just made.
#include <pthread.h>
#include <unistd.h>

#include "hijack/libc/next.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"

namespace hkc::hijack {
namespace {

constinit Next<int(int)> next_dup("dup");
constinit Next<int(int, int)> next_dup2("dup2");
constinit Next<int(int, int, int)> next_dup3("dup3");

[[gnu::constructor(101)]] void prepare_duplicates() {
  find_all(next_dup, next_dup2, next_dup3);
  pthread_atfork(nullptr, nullptr, sys::forget_turns);
}

// Signals are blocked for the turn, or a checkpoint could stop the thread in it, and then wait for it.
template <class Duplicate>
int in_apps_turn(Duplicate duplicate) {
  if (sys::on_own_thread) return duplicate();
  bool force = false;
  for (int naps = 0;; force = !sys::await_apps_turn(naps)) {
    const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
    const bool has_turn = sys::try_apps_turn(sys::AppCall::duplicates, force);
    const int result = has_turn ? duplicate() : -1;
    if (has_turn) sys::end_apps_turn(sys::AppCall::duplicates);
    sys::set_signal_mask(mask);
    if (has_turn) return result;
  }
}

}  // namespace

HKC_EXPORT int dup(int fd) noexcept {
  return in_apps_turn([&] { return next_dup(fd); });
}

HKC_EXPORT int dup2(int fd, int number) noexcept {
  return in_apps_turn([&] { return next_dup2(fd, number); });
}

HKC_EXPORT int dup3(int fd, int number, int flags) noexcept {
  return in_apps_turn([&] { return next_dup3(fd, number, flags); });
}

}  // namespace hkc::hijack
