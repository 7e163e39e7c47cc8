#include "src/host/stopped/process/pending.h"

#include <atomic>
#include <cerrno>

#include "src/host/stopped/common/origin.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/fault.h"
#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

// What the thread that stops the others has seen, which gets no signals of its own from the app.
std::atomic<sys::SignalSet> pending_for_the_process;

sys::SignalSet pending_for_this_thread() {
  sys::MappedVector<char> status;
  sys::read_proc("/proc/thread-self/status", status);
  // gVisor does not say. A signal that is pending for both then counts for the process alone.
  if (sys::after(status.bytes(), "\nSigPnd:").empty() || sys::fault_at(sys::kTerseProc))
    return sys::pending_signals() & ~pending_for_the_process;
  return sys::number_after(status.bytes(), "\nSigPnd:", 16);
}

// A sender that is gone may have been either, so the signals by which jobs are ended count as the outside's.
bool came_from_job(const siginfo_t& info) {
  if (info.si_pid == 0) return false;
  if (sys::call(SYS_kill, info.si_pid, 0) != -ESRCH)
    return sys::JobMark::of(info.si_pid) == sys::JobMark::own();
  return info.si_signo > SIGQUIT && info.si_signo != SIGTERM;
}

bool is_claimed(const siginfo_t& info) { return (claimed_signals() & sys::signal_bit(info.si_signo)) != 0; }

}  // namespace

sys::SignalSet pending_for_the_app() {
  return sys::pending_signals() & ~claimed_signals() & ~sys::signal_bit(kStopSignal);
}

void note_pending_for_the_process() { pending_for_the_process = sys::pending_signals(); }

void take_pending_for_this_thread(sys::SignalSet mask) {
  const sys::SignalSet wanted = pending_for_the_app() & ~mask;
  const timespec no_wait = {};
  sys::MappedVector<siginfo_t> taken;
  for (siginfo_t info; taken.reserve(taken.size() + 1) &&
                       sys::call(SYS_rt_sigtimedwait, &wanted, &info, &no_wait, sizeof wanted) > 0;) {
    taken.push_back(info);
  }
  for (const siginfo_t& info : taken)
    sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), sys::own_tid(), info.si_signo, &info);
}

void PendingSignals::capture(sys::SignalSet deliverable, bool job_has_others) {
  signals_.clear();
  ids_ = &ids::numbering();
  // glibc sends each thread the stop signal for setuid() and its kin, and waits until all have handled it.
  const sys::SignalSet glibcs = sys::pending_signals() & sys::signal_bit(kStopSignal);
  const sys::SignalSet wanted = sys::pending_signals() & ~sys::signal_bit(kStopSignal);
  if (!wanted && !glibcs) return;
  const timespec no_wait = {};
  while (signals_.reserve(signals_.size() + 1)) {
    // The kernel empties a thread's own queue first.
    const sys::SignalSet own = (wanted | glibcs) & pending_for_this_thread();
    const sys::SignalSet set = queue_ == Queue::thread ? own : own | wanted;
    siginfo_t info = {};
    if (sys::call(SYS_rt_sigtimedwait, &set, &info, &no_wait, sizeof set) <= 0) break;
    const bool is_hkcs = info.si_signo == kStopSignal && info.si_code != SI_TKILL;
    if ((queue_ == Queue::thread || !own) && !is_hkcs) signals_.push_back(info);
  }
  // The label outlasts the sender.
  for (siginfo_t& info : signals_) {
    if (is_claimed(info)) info = labelled(info, origin_of(info));
  }
  restore();
  const siginfo_t* end = std::remove_if(signals_.begin(), signals_.end(), [&](const siginfo_t& info) {
    // A request is for this run alone.
    if (is_claimed(info)) return origin_of(info) == Origin::outside || origin_of(info) == Origin::passed_on;
    const bool sent = info.si_code == SI_USER || info.si_code == SI_QUEUE;
    const bool by_terminal = info.si_code == SI_KERNEL && info.si_signo <= SIGQUIT;
    return (deliverable & sys::signal_bit(info.si_signo)) &&
           (by_terminal ||
            (sent && info.si_pid != sys::own_pid() && !(job_has_others && came_from_job(info))));
  });
  signals_.erase_from(end);
}

void PendingSignals::restore() const {
  // Named by its own id, a thread may send any details, to itself or to its process.
  for (siginfo_t info : signals_) {
    if (ids::has_sender(info.si_signo, info.si_code)) info.si_pid = ids::carried_over(*ids_, info.si_pid);
    if (queue_ == Queue::thread) {
      sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), sys::own_tid(), info.si_signo, &info);
    } else {
      sys::call(SYS_rt_sigqueueinfo, sys::own_tid(), info.si_signo, &info);
    }
  }
}

}  // namespace hkc::host
