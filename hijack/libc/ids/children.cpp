// The ids of children: from the calls that start them, and in the waits for them. vfork and the system calls
// that start children are in syscall.S, and posix_spawn is in children/spawn.cpp.
#include <pthread.h>
#include <sys/wait.h>

#include "hijack/libc/children/deaths.h"
#include "hijack/libc/children/launch.h"
#include "hijack/libc/ids/calls.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/self/usage.h"

extern "C" int __clone(int (*)(void*), void*, int, void*, ...);

namespace hkc::hijack {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local const Numbering* numbering_at_fork = nullptr;

// Other fork handlers may take any time. These are registered early, so they run next to the system call.
[[gnu::constructor(101)]] void note_numbering_at_forks() {
  pthread_atfork(
      host::begin_brief_step,
      [] {
        numbering_at_fork = &ids::numbering();
        host::end_brief_step();
      },
      host::end_inherited_brief_step);
}

long forks(Call& call) {
  numbering_at_fork = &ids::numbering();
  const auto child = static_cast<pid_t>(call());
  return call.is_apps() ? numbering_at_fork->seen(child) : child;
}

// For those that run no fork handlers.
long forks_bare(Call& call) {
  host::begin_brief_step();
  const auto child = static_cast<pid_t>(call());
  const pid_t seen = call.is_apps() ? ids::as_seen(child) : child;
  child == 0 ? host::end_inherited_brief_step() : host::end_brief_step();
  return seen;
}

constinit Next<int(int (*)(void*), void*, int, void*, void*, void*, void*)> next_clone("clone");

long waits(Call& call) {
  int own_status = 0;
  if (call.argument<int*>(1) == nullptr) call.set_argument(1, &own_status);
  const auto prepare = [](const Numbering& ids, Words& words) {
    words[0] = ids.real(static_cast<pid_t>(words[0]));
    return 0;
  };
  return call_with_ids(call, prepare, [&](const Numbering& ids, long child) {
    const pid_t seen = ids.seen(static_cast<pid_t>(child));
    if (auto* usage = call.argument<rusage*>(3); usage != nullptr && seen > 0)
      host::add_earlier_usage_of(seen, *usage);
    if (const int status = *call.argument<int*>(1); seen > 0 && WIFSIGNALED(status))
      note_death(seen, WTERMSIG(status));
    return seen;
  });
}

long waits_by_kind(Call& call) {
  const auto prepare = [](const Numbering& ids, Words& words) {
    const auto kind = static_cast<int>(words[0]);
    const auto id = static_cast<pid_t>(words[1]);
    if (kind == P_PID) words[1] = ids.real(id);
    if (kind == P_PGID && id > 1) words[1] = -static_cast<long>(ids.real(-id));
    return 0;
  };
  return call_with_ids(call, prepare, [&](const Numbering& ids, long result) {
    auto* info = call.argument<siginfo_t*>(2);
    if (info == nullptr) return result;
    info->si_pid = ids.seen(info->si_pid);
    if (result == 0 && info->si_pid > 0 && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
      note_death(info->si_pid, info->si_status);
    return result;
  });
}

template <long (*kWait)(Call&), long kLeastForAnEnd>
long then_ends_watches(Call& call) {
  return wait_and_settle(call, kWait, kLeastForAnEnd);
}

constinit Hook bare_wait4{"", waits, SYS_wait4, Next<long(long, ...)>("wait4")};
constinit Hook bare_waitid{"", waits_by_kind, SYS_waitid, Next<long(long, ...)>("waitid")};

// As in libc, the thread can be cancelled while it waits.
long as_cancellation_point(const Call& call, Hook& hook, const Words& words) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const long result = call.forward_to(hook, words);
  pthread_setcanceltype(type, nullptr);
  return result;
}

// In these shapes, q is the child, b the place for its status, o the options and u the place for its usage.
long waits_in_function(Call& call) {
  return as_cancellation_point(
      call, bare_wait4,
      {call.get<pid_t>('q', -1), call.get<long>('b'), call.get<int>('o'), call.get<long>('u')});
}

long waits_by_kind_in_function(Call& call) {
  Words words = call.words();
  words[4] = 0;
  return as_cancellation_point(call, bare_waitid, words);
}

constexpr auto kWaitsInFunction = then_ends_watches<waits_in_function, 1>;

}  // namespace

HKC_FUNCTION(fork, "", forks)
HKC_FUNCTION(_Fork, "", forks_bare)
HKC_FUNCTION(forkpty, "", forks)

// It has seven arguments, one more than a row can pass. The ids that the kernel stores stay real.
HKC_EXPORT int export_clone(int (*body)(void*), void* stack, int flags, void* argument, void* parents_copy,
                            void* storage, void* childs_copy) asm("clone");
int export_clone(int (*body)(void*), void* stack, int flags, void* argument, void* parents_copy,
                 void* storage, void* childs_copy) {
  const auto start = [&] {
    return next_clone(body, stack, flags, argument, parents_copy, storage, childs_copy);
  };
  const Caller caller = caller_at(__builtin_return_address(0));
  // Sanitizers stand in for clone, but not for its other name.
  if (caller == Caller::hkc) return __clone(body, stack, flags, argument, parents_copy, storage, childs_copy);
  if (caller != Caller::app) return start();
  host::begin_brief_step();
  const pid_t child = ids::as_seen(start());
  host::end_brief_step();
  return child;
}

HKC_SYSTEM_CALL(wait4, SYS_wait4, "", (then_ends_watches<waits, 1>))
HKC_SYSTEM_CALL(waitid, SYS_waitid, "", (then_ends_watches<waits_by_kind, 0>))
HKC_OWN(wait, "b", kWaitsInFunction)
HKC_OWN(waitpid, "qbo", kWaitsInFunction)
HKC_OWN(wait3, "bou", kWaitsInFunction)
HKC_OWN(wait4, "qbou", kWaitsInFunction)
HKC_OWN(waitid, "", (then_ends_watches<waits_by_kind_in_function, 0>))

}  // namespace hkc::hijack
