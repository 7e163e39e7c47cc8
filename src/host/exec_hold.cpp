#include "src/host/exec_hold.h"

#include "src/host/claimed_signals.h"
#include "src/host/passing_on.h"
#include "src/sys/fd_turns.h"

namespace hkc::host {
namespace {

// The mask is all that reaches a child however it is started. So it also tells which signals hkc has blocked,
// and not the app: for each, it has one more that nothing uses. A third shows a mask that the app has filled.
constexpr sys::SignalSet kHoldsSignal = sys::signal_bit(SIGSTKFLT);
constexpr sys::SignalSet kHoldsExitSignal = sys::signal_bit(61);
constexpr sys::SignalSet kFilled = sys::signal_bit(60);
constexpr sys::SignalSet kFlags = kHoldsSignal | kHoldsExitSignal;

void (*pause_thread)() = nullptr;
void (*resume_thread)() = nullptr;

sys::SignalSet held_by(sys::SignalSet flags, const JobSettings& settings) {
  return flags | JobSettings{(flags & kHoldsSignal) != 0 ? settings.signal : 0,
                             (flags & kHoldsExitSignal) != 0 ? settings.exit_signal : 0}
                     .signals();
}

}  // namespace

sys::SignalSet held_over_exec(sys::SignalSet mask) {
  if ((mask & (kFlags | kFilled)) != 0) return 0;
  const JobSettings& settings = job_settings();
  const auto is_open = [&](int number) { return number != 0 && (mask & sys::signal_bit(number)) == 0; };
  return held_by(
      (is_open(settings.signal) ? kHoldsSignal : 0) | (is_open(settings.exit_signal) ? kHoldsExitSignal : 0),
      settings);
}

void hold_over_exec(sys::SignalSet mask) {
  const sys::SignalSet held = held_over_exec(mask);
  sys::set_signal_mask(mask | held);
  if (held != 0 && is_served_here(job_settings().signal)) repeat_new_sendings();
}

void on_exec(void (*pause)(), void (*resume)()) {
  pause_thread = pause;
  resume_thread = resume;
}

// A vfork child serves nothing, though it has its parent's memory.
ExecPause::ExecPause()
    : is_paused_(pause_thread != nullptr && !sys::on_own_thread && is_served_here(job_settings().signal)) {
  if (is_paused_) pause_thread();
}

ExecPause::~ExecPause() {
  if (is_paused_) resume_thread();
}

ExecHold::ExecHold() {
  sys::SignalSet mask = 0;
  sys::call(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
  flags_ = (mask & kFilled) == 0 ? mask & kFlags : 0;
  if (flags_ != 0) notes_ = JobNotes::of(0);
}

ExecHold::~ExecHold() {
  if (flags_ == 0) return;
  const sys::SignalSet held = held_by(flags_, notes_ ? notes_->settings : job_settings());
  sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, 0, sizeof held);
}

}  // namespace hkc::host
