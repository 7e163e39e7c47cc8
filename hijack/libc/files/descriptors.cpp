// Copying, moving and closing descriptors. The recorder remembers what it has found out about each, and has
// to hear of these.
#include <pthread.h>

#include <climits>

#include "hijack/libc/hook.h"
#include "hijack/libc/ids/calls.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/state/holds.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/sys/fd_turns.h"
#include "src/sys/signals.h"

namespace hkc::hijack {
namespace {

// A fork takes its turn too, or the child could get a descriptor that has no tag yet.
void before_fork() {
  bool force = sys::on_own_thread;
  for (int naps = 0; !sys::try_apps_turn(sys::AppCall::opens, force);) force = !sys::await_apps_turn(naps);
}

void in_forked_child() {
  sys::forget_turns();
  sys::close_passing([](int fd) { return host::files::is_own_fd(fd) || history::owns_descriptor(fd); });
}

[[gnu::constructor(101)]] void prepare_turns() {
  pthread_atfork(before_fork, [] { sys::end_apps_turn(sys::AppCall::opens); }, in_forked_child);
}

// Keeps the call from meeting a descriptor that one of hkc's threads has only just made. Signals are blocked
// for the turn, or a checkpoint could stop the thread in it, and then wait for it.
int in_apps_turn(const Call& call) {
  if (sys::on_own_thread) return call();
  bool force = false;
  for (int naps = 0;; force = !sys::await_apps_turn(naps)) {
    const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
    const bool has_turn = sys::try_apps_turn(sys::AppCall::duplicates, force);
    const int result = has_turn ? call() : -1;
    if (has_turn) sys::end_apps_turn(sys::AppCall::duplicates);
    sys::set_signal_mask(mask);
    if (has_turn) return result;
  }
}

int noted_copy(const Call& call, int copy) {
  if (copy < 0 || !call.is_apps()) return copy;
  history::forget_descriptor(copy);
  history::holds::note_duplicating(call.fd());
  return copy;
}

long duplicates(Call& call) { return noted_copy(call, in_apps_turn(call)); }

long controls_descriptor(Call& call) {
  if (const std::optional<long> result = control_descriptor_with_ids(call)) return *result;
  const int command = call.argument<int>(1);
  const long result = call();
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return noted_copy(call, result);
  if (command == F_SETFD && (call.argument<int>(2) & FD_CLOEXEC) == 0)
    history::holds::note_duplicating(call.fd());
  if (command == F_SETFL && call.is_apps()) history::forget_descriptor(call.fd());
  return result;
}

long seeks(Call& call) {
  const long result = call();
  const bool only_asks = call.get<long>('@') == 0 && call.get<int>('o') == SEEK_CUR;
  if (!only_asks && call.is_apps()) history::note_seek(call.fd());
  return result;
}

long closes(Call& call) {
  if (call.is_apps()) history::note_closing(call.fd());
  const long result = call();
  if (call.is_apps()) history::forget_descriptor(call.fd());
  return result;
}

long closes_range(Call& call) {
  const long result = call();
  if (call.is_apps()) history::forget_descriptors(std::max(call.fd(), 0), call.get<unsigned>('n', UINT_MAX));
  return result;
}

constexpr long kCloseRange = 436;

}  // namespace

HKC_WRAPPER(dup, "f", duplicates)
HKC_WRAPPER(dup2, "f", duplicates)
HKC_WRAPPER(dup3, "f", duplicates)
HKC_WRAPPER(fcntl, "f", controls_descriptor)
HKC_WRAPPER(lseek, "f@o", seeks)
HKC_WRAPPER(close, "f", closes)
HKC_WRAPPER_OF(close_range, kCloseRange, "fn", closes_range)
HKC_FUNCTION(closefrom, "f", closes_range)

HKC_ALIAS(fcntl64, fcntl)
HKC_ALIAS(lseek64, lseek)

}  // namespace hkc::hijack
