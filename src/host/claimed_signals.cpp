#include "src/host/claimed_signals.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>

#include "src/base/log.h"
#include "src/host/app_action.h"
#include "src/host/own_threads.h"
#include "src/host/passing_on.h"
#include "src/host/stopped/common/origin.h"
#include "src/host/stopped/process/interruption.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/self/own_stack.h"
#include "src/ids/handlers.h"
#include "src/ids/ids.h"
#include "src/sys/fd_turns.h"
#include "src/sys/job_mark.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

struct Claim {
  void (*handler)(int) = nullptr;  // Null in a process that passes requests on.
  KernelAction app;                // What the app believes is installed.
  std::atomic<pid_t> waiter = 0;   // The last thread to wait for it.
  bool has_reached_app = false;
};

constinit Claim claims[sys::kLastSignal + 1];
constinit JobSettings job;
constinit std::atomic<bool> has_warned = false;

KernelAction apps_action_of(int number) {
  KernelAction action = action_of(number);
  if (ids::is_wrapper(action.handler)) action.handler = ids::wrapped_handler(number);
  return action;
}

template <class Visit>
void for_each_signal(sys::SignalSet signals, const Visit& visit) {
  for (; signals != 0; signals &= signals - 1) visit(std::countr_zero(signals) + 1);
}

// False in a child that has not run the fork handlers, such as one of vfork.
bool is_own_claim(int number) { return (claimed_signals() & sys::signal_bit(number)) != 0; }

// A program that takes part in checkpoints may be asked for one from inside the job too, by a signal that
// would otherwise kill it. But a handler that ends by raising its signal again means to die.
bool is_request(int number, Origin origin) {
  if (origin == Origin::outside || origin == Origin::passed_on) return true;
  const Claim& claim = claims[number];
  if (origin == Origin::given || claim.app.has_handler() || claim.has_reached_app || !is_own_claim(number) ||
      (claim.handler == nullptr && !has_own_threads()))
    return false;
  const bool ends_programs = number == job.exit_signal || number <= SIGQUIT || number == SIGTERM;
  return origin == Origin::self || (!ends_programs && !claim.app.is_ignored());
}

// False if there is nobody to serve it.
bool serve(const siginfo_t& info, Origin origin) {
  const int number = info.si_signo;
  if (claims[number].handler == nullptr || !is_own_claim(number)) return pass_on_to_root(number);
  if (is_new_sending(info, origin)) claims[number].handler(number);
  return true;
}

// Returns false if the app is to get it.
bool take(const siginfo_t& info) {
  const int number = info.si_signo;
  const Claim& claim = claims[number];
  const int saved_errno = errno;
  const uintptr_t earlier = interrupted_at;  // The handler may call a hook.
  const Origin origin = origin_of(info);
  // It reaches a thread of ours when the app has it blocked, and must then wait until the app is ready.
  const bool may_be_awaited = origin == Origin::job || (origin == Origin::self && claim.waiter != 0);
  bool done = !(sys::on_own_thread && may_be_awaited) && is_request(number, origin) && serve(info, origin);
  if (!done && sys::on_own_thread) {
    queue_for_app_thread(labelled(info, origin), claim.waiter);
    done = true;
  }
  interrupted_at = earlier;
  errno = saved_errno;
  return done;
}

void handle(siginfo_t& info, ucontext_t& context, KernelAction app) {
  const int number = info.si_signo;
  Claim& claim = claims[number];
  note_request_signal();
  bool done = false;
  on_own_stack([&] { done = take(info); });
  if (!done && app.has_handler()) {
    if (is_own_claim(number)) {
      claim.has_reached_app = true;
      if (app.flags & SA_RESETHAND) claim.app.handler = nullptr;
    }
    info = unlabelled(info);
    ids::show_sender(info);
    return run_app_handler(app, info, context);
  }
  if (!done && !app.is_ignored()) take_default_action(number);
  if (returns_from_system_call(context)) note_interruption(context);
}

void on_claimed_signal(int number, siginfo_t* info, void* context) {
  handle(*info, *static_cast<ucontext_t*>(context), claims[number].app);
}

// For a vfork child that has asked for the default action, and may not note that in its parent's memory.
void on_claimed_signal_by_default(int, siginfo_t* info, void* context) {
  handle(*info, *static_cast<ucontext_t*>(context), {});
}

// Only the root has to hear a signal that the app ignores. The app's handler runs on the stack that it has
// chosen.
void install(int number) {
  const Claim& claim = claims[number];
  if (claim.handler == nullptr && claim.app.is_ignored()) return set_action(number, claim.app);
  install_own_handler(number, on_claimed_signal,
                      claim.app.has_handler() ? claim.app.flags & SA_ONSTACK : SA_ONSTACK);
}

void take_from_app(int number, void (*handler)(int)) {
  Claim& claim = claims[number];
  claim.handler = handler;
  if (!set_claimed(number, true)) claim.app = apps_action_of(number);
  install(number);
}

void in_forked_child() {
  adopt_claims();
  for_each_signal(claimed_signals(), [](int number) {
    Claim& claim = claims[number];
    claim.waiter = 0;
    if (std::exchange(claim.handler, nullptr) != nullptr && claim.app.is_ignored()) install(number);
  });
}

// All threads stand still.
void after_restart() {
  const bool is_root = std::ranges::any_of(claims, &Claim::handler);
  if (const std::optional<JobNotes> from_restart = JobNotes::of(0)) {
    job = job.overridden_by(from_restart->settings);
    if (job.exit_signal == 0 && from_restart->pid != job.signal) job.exit_signal = from_restart->pid;
  }
  JobNotes{job}.write_to(0);
  forget_sendings();
  if (is_root) return;
  for_each_signal(claimed_signals() & ~job.signals(), release_signal);
  for_each_signal(job.signals(), [](int number) { take_from_app(number, nullptr); });
}

void follow_forks_and_restarts() {
  static constinit std::atomic<bool> following = false;
  if (following.exchange(true)) return;
  pthread_atfork(nullptr, nullptr, in_forked_child);
  on_actions_restored(after_restart);
}

void warn_of_handler() {
  if (has_warned.exchange(true) || !log_enabled(LogLevel::info)) return;
  const sys::FixedText<256> line(
      "hkc: warning: the program has a handler for signal {}, which asks hkc for a checkpoint, so the "
      "handler runs "
      "only when the job itself sends that; to leave the signal to the program, set HKC_SIGNAL to another\n",
      job.signal);
  sys::write_message(line.view());
}

// The root gives the warning, so that the whole job gets one.
void note_handler(int number) {
  const Claim& claim = claims[number];
  // Shells and compilers catch every fatal signal alike, to clean up.
  if (number != job.signal || !claim.app.has_handler() || apps_action_of(SIGFPE).handler == claim.app.handler)
    return;
  if (claim.handler != nullptr) return warn_of_handler();
  const pid_t root = has_warned.exchange(true) ? 0 : sys::JobMark::own().live_root();
  if (std::optional<JobNotes> notes = root == 0 ? std::nullopt : JobNotes::of(root)) {
    notes->has_handler = true;
    notes->write_to(root);
  }
}

bool swap_in_vfork_child(int number, const struct sigaction* action, struct sigaction* old) {
  KernelAction previous = action_of(number);
  if (previous.handler == on_claimed_signal) previous = claims[number].app;
  if (previous.handler == on_claimed_signal_by_default) previous = {};
  if (action != nullptr && action->sa_handler == SIG_DFL) {
    install_own_handler(number, on_claimed_signal_by_default);
  } else if (action != nullptr) {
    set_action(number, to_kernel_action(*action));
  }
  if (old != nullptr) *old = to_libc_action(previous);
  return true;
}

}  // namespace

void claim_signal(int number, void (*handler)(int)) {
  follow_forks_and_restarts();
  take_from_app(number, handler);
}

void release_signal(int number) {
  claims[number].handler = nullptr;
  if (set_claimed(number, false)) set_apps_action(number, claims[number].app);
}

void give_up_claims() {
  for_each_signal(claimed_signals(), [](int number) {
    struct sigaction ignoring = {};
    ignoring.sa_handler = SIG_IGN;
    if (number == job.signal && !claims[number].app.has_handler())
      claims[number].app = to_kernel_action(ignoring);
    release_signal(number);
  });
}

void publish_job_settings(const JobSettings& settings) {
  job = settings;
  JobNotes{job}.write_to(0);
}

void follow_job_settings() {
  const std::optional<JobNotes> notes = JobNotes::of(0);
  if (!notes || !sys::JobMark::own()) return;
  job = JobSettings().overridden_by(notes->settings);
  for_each_signal(job.signals(), [](int number) { claim_signal(number, nullptr); });
}

const JobSettings& job_settings() { return job; }

void give_to_the_program(int number) {
  const siginfo_t info = labelled(last_sending(number), Origin::given);
  const bool others_had_it = give_back_to_members(info);
  if (root_was_sent(number) || !others_had_it) queue_for_app_thread(info, claims[number].waiter);
  forget_sendings();
}

void warn_of_handlers() {
  if (!has_warned && JobNotes::of(0).value_or(JobNotes{}).has_handler) warn_of_handler();
}

bool swap_app_action(int number, const struct sigaction* action, struct sigaction* old) {
  if (number <= 0 || number > sys::kLastSignal || (inherited_claims() & sys::signal_bit(number)) == 0)
    return false;
  if (!is_own_claim(number)) return swap_in_vfork_child(number, action, old);
  Claim& claim = claims[number];
  const KernelAction previous = claim.app;
  if (action != nullptr) {
    claim.app = to_kernel_action(*action);
    install(number);
    note_handler(number);
  }
  if (old != nullptr) *old = to_libc_action(previous);
  return true;
}

void note_waiter(const sigset_t& signals) {
  for_each_signal(inherited_claims(), [&](int number) {
    if (sigismember(&signals, number) == 1) claims[number].waiter = sys::own_tid();
  });
}

bool take_request(siginfo_t& info) {
  if ((inherited_claims() & sys::signal_bit(info.si_signo)) == 0) return false;
  const Origin origin = origin_of(info);
  if ((origin == Origin::outside || origin == Origin::passed_on) && serve(info, origin)) return true;
  claims[info.si_signo].has_reached_app = true;
  info = unlabelled(info);
  return false;
}

bool is_served_here(int number) { return claims[number].handler != nullptr && is_own_claim(number); }

void ignore_what_the_app_ignores() {
  for_each_signal(inherited_claims(), [](int number) {
    if (claims[number].app.is_ignored() && action_of(number).handler == on_claimed_signal)
      set_action(number, claims[number].app);
  });
}

void claim_again() { for_each_signal(claimed_signals(), install); }

}  // namespace hkc::host
