#include "src/host/stopped/process/stop.h"

#include <asm/prctl.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>

#include "src/history/recorder/epochs.h"
#include "src/host/records/tree.h"
#include "src/host/records/usertrap.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/interruption.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/self/outset.h"
#include "src/host/stopped/self/own_stack.h"
#include "src/ids/system_call.h"
#include "src/sys/futex.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

constexpr int64_t kPatience = 20 * sys::kSecond;

struct Meeting {
  pid_t process;
  std::atomic<pid_t> stopping_process;  // Not a flag, which a fork would copy.
  InvitationHandler on_invitation;
  std::atomic<bool> open;
  std::atomic<pid_t> stranger;  // A thread that libc knows nothing of.
  std::atomic<Thread*> stopped;
  sys::Futex inside;              // Threads in the handler.
  sys::Futex answers;             // Rises as each stops or declines.
  std::atomic<uint32_t> awaited;  // The count of answers that is worth waking for.
  sys::Futex round;               // Rises with each step, and with the release.
  sys::Futex unfinished;          // Threads that have yet to do the step.
  void (*step)(Thread&);
  KernelAction glibc_action;
  uint64_t vdso_start, vdso_size;
  uint64_t usertrap_start, usertrap_size;

  StoppedThreads* stopper;
  const HandOver* hand_over;
  // Not 0 until the last thread has been made, and a main thread that had exited has done so again.
  sys::Futex spawning;
};

constinit Meeting meeting = {};

void find_vdso() {
  meeting.vdso_start = getauxval(AT_SYSINFO_EHDR);
  if (const auto* header = reinterpret_cast<const Elf64_Ehdr*>(meeting.vdso_start)) {
    meeting.vdso_size = sys::round_up(header->e_shoff);
  }
}

// It lies below all else.
void find_usertrap() {
  char buffer[128];
  std::string_view text = sys::read_proc("/proc/thread-self/maps", buffer);
  const Mapping lowest = take_mapping(text);
  meeting.usertrap_start = lowest.start;
  meeting.usertrap_size = lowest.name == kUsertrapName ? lowest.size : 0;
}

// The next kernel's vDSO may be other code, and gVisor's table does not come back.
bool is_kernels_code(uint64_t address) {
  return address - meeting.vdso_start < meeting.vdso_size ||
         address - meeting.usertrap_start < meeting.usertrap_size;
}

void answer() {
  if (++meeting.answers == meeting.awaited) sys::futex_wake(meeting.answers);
}

void do_steps_until_released(Thread& thread, uint32_t round) {
  for (;; ++round) {
    while (meeting.round == round) sys::futex_wait(meeting.round, round);
    if (!meeting.open) return;
    meeting.step(thread);
    sys::count_down(meeting.unfinished);
  }
}

// A restart finds the frame as it is in the image, and the registers as they were when they were saved.
[[gnu::noinline]] void stand_still(const ucontext_t& context) {
  Thread thread;
  thread.capture();
  thread.mask = mask_of(context);
  volatile uint32_t round = meeting.round;
  if (hkc_save_context(&thread.context)) {
    thread.restore(meeting.hand_over->flags);
    round = meeting.round;
    sys::count_down(meeting.unfinished);
  } else {
    // Checked after reading the round, or a release in between would be missed.
    if (!meeting.open) return;
    thread.next = meeting.stopped;
    while (!meeting.stopped.compare_exchange_weak(thread.next, &thread)) {
    }
    answer();
  }
  do_steps_until_released(thread, round);
}

// The collector asks again if this thread declines.
void take_invitation(const Invitation& invitation, const ucontext_t& context) {
  if (meeting.on_invitation == nullptr || StoppedThreads::is_under_way()) return;
  find_vdso();
  find_usertrap();
  if (declines_to_stop(context, &invitation) || is_kernels_code(context.uc_mcontext.gregs[REG_RIP])) return;
  meeting.on_invitation(invitation, context);
  history::protect_interrupted_change();
}

// A clone that has held this process's memory for the collector reports its end by the stop signal.
bool is_end_of_holder(const siginfo_t& info) {
  return info.si_code >= CLD_EXITED && info.si_code <= CLD_DUMPED;
}

bool is_request_to_stop(const siginfo_t& info) {
  return info.si_code == SI_TIMER && info.si_value.sival_int == kStopMark;
}

void handle_stop_signal(siginfo_t* info, void* untyped) {
  ids::repeat_test_of_numbering(*static_cast<ucontext_t*>(untyped));
  if (const std::optional<Invitation> invitation = invitation_in(*info);
      invitation || is_end_of_holder(*info)) {
    const auto& context = *static_cast<ucontext_t*>(untyped);
    const bool in_call = returns_from_system_call(context);
    invitation ? take_invitation(*invitation, context)
               : static_cast<void>(sys::call(SYS_wait4, info->si_pid, 0, __WCLONE | WNOHANG, 0));
    if (in_call) note_interruption(context);
    return;
  }
  const auto& context = *static_cast<ucontext_t*>(untyped);
  const bool in_call = returns_from_system_call(context);
  ++meeting.inside;
  // Such a thread is asked again.
  if (declines_to_stop(context) || is_kernels_code(context.uc_mcontext.gregs[REG_RIP])) {
    answer();
  } else if (meeting.open) {
    stand_still(context);
    // The thread may be about to change a file, and has recorded that only for an earlier epoch, if any.
    history::protect_interrupted_change();
  }
  sys::count_down(meeting.inside);
  if (in_call) note_interruption(context);
}

void on_stop_signal(int number, siginfo_t* info, void* context) {
  if (!is_request_to_stop(*info) && !invitation_in(*info) && !is_end_of_holder(*info)) {
    if (meeting.glibc_action.has_handler()) meeting.glibc_action.handler(number, info, context);
  } else if (is_sealed()) {
    return;
  } else if (has_libc_storage()) {
    on_own_stack([&] { handle_stop_signal(info, context); });
  } else if (is_request_to_stop(*info)) {
    meeting.stranger = sys::own_tid();
    answer();
  }
}

void await_answers(uint32_t count) {
  meeting.awaited = count;
  const timespec a_while = sys::to_timespec(sys::kMillisecond);
  const uint32_t answers = meeting.answers;
  if (static_cast<int32_t>(count - answers) > 0) sys::futex_wait(meeting.answers, answers, &a_while);
}

bool proc_is_ours() {
  char link[16] = {};
  sys::call(SYS_readlink, "/proc/self", link, sizeof link - 1);
  std::string_view text = link;
  return static_cast<pid_t>(sys::take_number(text)) == sys::own_pid();
}

// The kernel gives out the id after the last one. No other process of the namespace is making any.
void choose_next_id(int last_pid_fd, pid_t id) {
  const sys::FixedText<16> text("{}", id - 1);
  sys::call(SYS_pwrite64, last_pid_fd, text.c_str(), text.view().size(), 0);
}

pid_t last_pid_in(const HandOver& hand_over) {
  pid_t last = 0;
  for_each_value(hand_over, [&](std::string_view name, std::string_view value) {
    if (name == kLastPidKey) last = static_cast<pid_t>(sys::to_number(value));
  });
  return last;
}

void spawn_threads(Thread* first, pid_t leader, const HandOver& hand_over) {
  const bool original_ids = (hand_over.flags & kOriginalIds) != 0;
  constexpr unsigned long kFlags =
      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS;
  const sys::RawFile last_pid(original_ids ? "/proc/sys/kernel/ns_last_pid" : "", O_WRONLY);
  pid_t highest = std::max(sys::own_pid(), last_pid_in(hand_over));
  for (Thread* thread = first; thread; thread = thread->next) {
    if (thread->tid == leader) continue;
    if (original_ids) choose_next_id(last_pid.get(), thread->seen_tid);
    const long tid = hkc_spawn(&thread->context, kFlags, thread->fs_base);
    if (tid < 0) abandon_restart("make a thread", tid);
    if (original_ids && tid != thread->seen_tid) abandon_restart("give a thread its id", -EEXIST);
    highest = std::max(highest, thread->seen_tid);
  }
  if (original_ids) choose_next_id(last_pid.get(), highest + 1);
}

}  // namespace

void catch_stop_signal() {
  const KernelAction action = action_of(kStopSignal);
  if (action.handler == on_stop_signal) return;
  meeting.glibc_action = action;
  install_own_handler(kStopSignal, on_stop_signal, SA_ONSTACK);
}

void on_invitation(InvitationHandler handler) { meeting.on_invitation = handler; }

bool StoppedThreads::is_under_way() { return meeting.stopping_process == sys::own_pid(); }

bool StoppedThreads::stop(Refusal& refusal) {
  if (!proc_is_ours())
    return refusal.because("mount a fresh /proc", "/proc is missing, or shows another pid namespace");
  if (meeting.stopping_process.exchange(sys::own_pid()) == sys::own_pid())
    return refusal.because("try again", "another checkpoint is stopping the process");
  // A fork leaves the parent's count behind, without its threads.
  if (std::exchange(meeting.process, sys::own_pid()) != sys::own_pid()) meeting.inside = 0;
  sys::wait_until_zero(meeting.inside);
  find_vdso();
  find_usertrap();
  catch_stop_signal();
  self_.capture();
  pid_ = sys::own_pid();
  meeting.stopper = this;
  meeting.stopped = nullptr;
  meeting.stranger = 0;
  meeting.open = stopping_ = true;
  if (!gather(refusal)) return false;
  self_.next = meeting.stopped;
  ids_.capture();
  for (const Thread* thread = first(); thread; thread = thread->next) {
    if (!thread->sandbox.check(refusal)) return false;
  }
  return true;
}

bool StoppedThreads::gather(Refusal& refusal) {
  const int64_t deadline = sys::kernel_clock(CLOCK_MONOTONIC) + kPatience;
  sys::MappedVector<pid_t> stopped;
  sys::MappedVector<pid_t> listed;
  sys::MappedVector<char> text;
  for (bool first_round = true;; first_round = false) {
    uint32_t awaited = meeting.answers;
    stopped.clear();
    stopped.push_back(self_.tid);
    for (const Thread* thread = meeting.stopped; thread; thread = thread->next)
      stopped.push_back(thread->tid);
    std::ranges::sort(stopped);

    // A listing can miss a thread while others come and go. The kernel's count can't.
    const std::string_view leader = sys::read_thread_file(pid_, "status", text);
    if (leader.empty())
      return refusal.because("", "cannot read /proc/self/status; is the process out of descriptors?");
    if (!check_sandbox(leader, refusal)) return false;
    if (meeting.stranger != 0)
      return refusal.because("link the program to libc, as cgo does",
                             "thread {} was made without libc, and has none of its thread-local data",
                             meeting.stranger.load());
    if (sys::number_after(leader, "\nThreads:") == stopped.size() + (sys::has_exited(leader) ? 1 : 0))
      return true;

    listed.clear();
    if (const long result = sys::list_threads(listed)) return refusal.failed_to("list the threads", result);
    const bool late = sys::kernel_clock(CLOCK_MONOTONIC) > deadline;
    for (const pid_t tid : listed) {
      if (std::ranges::binary_search(stopped, tid)) continue;
      std::string_view status = first_round ? "" : sys::read_thread_file(tid, "status", text);
      if (!first_round && sys::has_exited(status)) continue;
      if (late) {
        status = sys::after(status, "Name:");
        const std::string_view name = sys::take_line(status);
        return refusal.because(
            "it is stuck in the kernel, traced, or blocks signal 33 by a system call of its own",
            "thread {} ({}) did not stop", tid, name);
      }
      if (!(sys::number_after(status, "\nSigPnd:", 16) & sys::signal_bit(kStopSignal))) ask_to_stop(tid);
      ++awaited;
    }
    if (stopped.failed()) return refusal.failed_to("list the threads", -ENOMEM);
    await_answers(awaited);
  }
}

void StoppedThreads::run_on_others(void (*step)(Thread&)) {
  uint32_t count = 0;
  for (const Thread* thread = self_.next; thread; thread = thread->next) ++count;
  meeting.step = step;
  meeting.unfinished = count;
  ++meeting.round;
  sys::futex_wake(meeting.round);
  sys::wait_until_zero(meeting.unfinished);
}

void StoppedThreads::release() {
  if (!std::exchange(stopping_, false)) return;
  ids_.settle();
  // Linux prefers the main thread for a process's signal. One that came during the stop would go to whichever
  // thread woke first, and end the waits of all that saw it.
  if (self_.next != nullptr && pending_for_the_app() != 0) {
    run_on_others([](Thread& thread) {
      if (sys::own_tid() == sys::own_pid()) take_pending_for_this_thread(thread.mask);
    });
  }
  meeting.open = false;
  ++meeting.round;
  sys::futex_wake(meeting.round);
  meeting.stopping_process = 0;
}

void StoppedThreads::enter(const HandOver* hand_over) {
  for_each_value(*hand_over, [](std::string_view name, std::string_view value) {
    if (name == sys::kStderrKey) sys::adopt_launchers_stderr(value);
  });
  StoppedThreads& threads = *meeting.stopper;
  Thread* leader = nullptr;
  uint32_t count = 0;
  for (Thread* thread = threads.first(); thread; thread = thread->next, ++count) {
    if (thread->tid == threads.pid_) leader = thread;
  }
  meeting.stopping_process = meeting.process = sys::own_pid();
  meeting.hand_over = hand_over;
  meeting.unfinished = count - 1;
  meeting.inside = count - 1;
  meeting.spawning = 1;
  renew_outset((hand_over->flags & kDropCapabilities) != 0);
  spawn_threads(threads.first(), threads.pid_, *hand_over);
  if (leader) {
    sys::call(SYS_arch_prctl, ARCH_SET_FS, leader->fs_base);
    sys::count_down(meeting.spawning);
    hkc_jump(&leader->context);
  }
  if (hand_over->flags & kDropCapabilities) drop_capabilities();
  sys::call(SYS_set_tid_address, &meeting.spawning);
  for (;;) sys::call(SYS_exit, 0);
}

void StoppedThreads::finish_ids() {
  settle_program_link();
  give_glibcs_locks_to_new_ids(first());
  give_locks_to_new_id(self_);
  run_on_others(give_locks_to_new_id);
}

const HandOver& StoppedThreads::rejoin() {
  self_.restore(meeting.hand_over->flags);
  sys::wait_until_zero(meeting.spawning);
  sys::wait_until_zero(meeting.unfinished);
  ids_.enrol(*meeting.hand_over, first());
  return *meeting.hand_over;
}

}  // namespace hkc::host
