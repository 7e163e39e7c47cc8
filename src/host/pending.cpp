#include "src/host/pending.h"

#include "src/base/fault.h"
#include "src/host/proc.h"
#include "src/host/signals.h"

namespace hkc::host {
namespace {

// What the thread that stops the others has seen, which gets no signals of its own from the app.
std::atomic<SignalSet> pending_for_the_process;

SignalSet pending_for_this_thread() {
  Scratch<char> status;
  read_proc("/proc/thread-self/status", status);
  // gVisor does not say. A signal that is pending for both then counts for the process alone.
  if (after(status.bytes(), "\nSigPnd:").empty() || fault_at(kTerseProc))
    return pending_signals() & ~pending_for_the_process;
  return number_after(status.bytes(), "\nSigPnd:", 16);
}

}  // namespace

SignalSet pending_for_the_app() { return pending_signals() & ~claimed_signals() & ~signal_bit(kStopSignal); }

void note_pending_for_the_process() { pending_for_the_process = pending_signals(); }

void take_pending_for_this_thread(SignalSet mask) {
  const SignalSet wanted = pending_for_the_app() & ~mask;
  const timespec no_wait = {};
  Scratch<siginfo_t> taken;
  for (siginfo_t info; taken.reserve(taken.size() + 1) &&
                       raw(SYS_rt_sigtimedwait, &wanted, &info, &no_wait, sizeof wanted) > 0;) {
    taken.push_back(info);
  }
  for (const siginfo_t& info : taken) raw(SYS_rt_tgsigqueueinfo, own_pid(), own_tid(), info.si_signo, &info);
}

void PendingSignals::capture(SignalSet deliverable) {
  signals_.clear();
  const SignalSet wanted = pending_for_the_app();
  if (!wanted) return;
  const timespec no_wait = {};
  while (signals_.reserve(signals_.size() + 1)) {
    // The kernel empties a thread's own queue first.
    const SignalSet own = wanted & pending_for_this_thread();
    const SignalSet set = queue_ == Queue::thread ? own : wanted;
    siginfo_t info = {};
    if (raw(SYS_rt_sigtimedwait, &set, &info, &no_wait, sizeof set) <= 0) break;
    if (queue_ == Queue::thread || !own) signals_.push_back(info);
  }
  restore();
  const siginfo_t* end = std::remove_if(signals_.begin(), signals_.end(), [&](const siginfo_t& info) {
    const bool sent = info.si_code == SI_USER || info.si_code == SI_QUEUE;
    const bool by_terminal = info.si_code == SI_KERNEL && info.si_signo <= SIGQUIT;
    return (deliverable & signal_bit(info.si_signo)) && (by_terminal || (sent && info.si_pid != own_pid()));
  });
  signals_.resize(end - signals_.begin());
}

void PendingSignals::restore() const {
  // Named by its own id, a thread may send any details, to itself or to its process.
  for (const siginfo_t& info : signals_) {
    if (queue_ == Queue::thread) {
      raw(SYS_rt_tgsigqueueinfo, own_pid(), own_tid(), info.si_signo, &info);
    } else {
      raw(SYS_rt_sigqueueinfo, own_tid(), info.si_signo, &info);
    }
  }
}

}  // namespace hkc::host
