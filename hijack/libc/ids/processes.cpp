// Calls that name a process, a thread, a group or a session, or answer with one.
#include <sys/resource.h>
#include <unistd.h>

#include "hijack/libc/children/deaths.h"
#include "hijack/libc/ids/calls.h"
#include "hijack/libc/registrations.h"
#include "src/host/stopped/common/origin.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/signals.h"
#include "src/host/stopped/self/outset.h"
#include "src/ids/strangers.h"
#include "src/sys/signals.h"

namespace hkc::hijack {

namespace {

// In these shapes, i is an id that the call acts on, and q one that it only asks about. k is a signal, and w
// says what kind of id follows, as for setpriority.

bool names_user(const Call& call) {
  constexpr int kIoUser = 3;
  const bool is_io = call.number() == SYS_ioprio_get || call.number() == SYS_ioprio_set;
  return call.has('w') && call.get<int>('w') == (is_io ? kIoUser : PRIO_USER);
}

bool names_group(const Call& call) {
  constexpr int kIoGroup = 2;
  return call.has('w') && call.get<int>('w') == (call.number() == SYS_ioprio_set ? kIoGroup : PRIO_PGRP);
}

long put_real_ids(const Call& call, const Numbering& ids, Words& words) {
  if (names_user(call)) return 0;
  const std::string_view letters = call.letters();
  for (size_t index = 0; index < letters.size(); ++index) {
    if (letters[index] != 'q' && letters[index] != 'i') continue;
    const auto seen = static_cast<pid_t>(words[index]);
    const pid_t real = words[index] = names_group(call) ? ids.real_group(seen) : ids.real(seen);
    if (!ids.is_virtual()) continue;
    if (letters[index] == 'q' || !ids::is_stranger(names_group(call) ? -std::abs(real) : real)) continue;
    // The root's parent is now hkc-restart. It exists, but would send a signal back.
    if (!call.has('k') || real != sys::call(SYS_getppid)) return -ESRCH;
    words[letters.find('k')] = 0;
  }
  return 0;
}

template <class Finish>
long call_by_shape(const Call& call, const Finish& finish) {
  return call_with_ids(
      call, [&](const Numbering& ids, Words& words) { return put_real_ids(call, ids, words); }, finish);
}

long takes_ids(Call& call) {
  return call_by_shape(call, [](const Numbering&, long result) { return result; });
}

long swaps_limit(Call& call) {
  const auto pid = call.argument<pid_t>(0);
  const std::optional<long> own = pid != 0 && ids::as_real(pid) != sys::own_pid()
                                      ? std::nullopt
                                      : swap_lock_limit(call, call.argument<int>(1),
                                                        call.argument<rlimit*>(2), call.argument<rlimit*>(3));
  return own ? *own : takes_ids(call);
}

template <pid_t (Numbering::*kShow)(pid_t) const>
long gives(Call& call) {
  return call_by_shape(call,
                       [](const Numbering& ids, long id) { return (ids.*kShow)(static_cast<pid_t>(id)); });
}
constexpr auto kGivesId = gives<&Numbering::seen>;

long sets_group(Call& call) {
  const auto prepare = [](const Numbering& ids, Words& words) {
    const auto group = static_cast<pid_t>(words[1]);
    words[0] = ids.real(static_cast<pid_t>(words[0]));
    const pid_t moved = words[0] != 0 ? static_cast<pid_t>(words[0]) : sys::own_pid();
    words[1] = ids.real(group) == moved ? moved : ids.real_group(group);
    return 0;
  };
  return call_with_ids(call, prepare, [](const Numbering&, long result) { return result; });
}

// A signal that hkc has claimed is sent with a label that says where it comes from. False if it is still to
// be sent.
bool sent_with_label(const Call& call, pid_t target, int number, const sigval* value = nullptr) {
  if (number <= 0 || number > sys::kLastSignal || (host::inherited_claims() & sys::signal_bit(number)) == 0)
    return false;
  host::begin_brief_step();
  siginfo_t info = host::as_from_kill(number, sys::own_pid());
  if (value != nullptr) {
    info.si_code = SI_QUEUE;
    info.si_value = *value;
  }
  const bool is_sent = host::send_within_job(call.is_apps() ? ids::as_real(target) : target, info);
  host::end_brief_step();
  return is_sent;
}

long kills(Call& call) {
  const auto target = call.get<pid_t>('i');
  const int number = call.get<int>('k');
  if (call.is_apps()) note_signal(target, number);
  if (sent_with_label(call, target, number)) return 0;
  const bool may_be_old_group = target <= 0 && number >= 0 && number <= sys::kLastSignal && call.is_apps();
  return may_be_old_group && ids::signal_roots_old_group(target, number) ? 0 : takes_ids(call);
}

// Receivers translate the sender's id, so it travels as a real one.
long queues_signal(Call& call) {
  if (call.is_apps()) note_signal(call.get<pid_t>('i'), call.get<int>('k'));
  siginfo_t info;
  const auto prepare = [&](const Numbering& ids, Words& words) {
    if (const auto* given = call.get<const siginfo_t*>('b'); given != nullptr && ids.is_virtual()) {
      info = *given;
      if (ids::has_sender(call.get<int>('k'), info.si_code)) info.si_pid = ids.real(info.si_pid);
      words[call.letters().find('b')] = reinterpret_cast<long>(&info);
    }
    return put_real_ids(call, ids, words);
  };
  return call_with_ids(call, prepare, [](const Numbering&, long result) { return result; });
}

long own_id(const Call& call, Hook& hook) { return call.forward_to(hook, {}); }

}  // namespace

long aim(const Numbering& ids, long& word) {
  word = ids.real(static_cast<pid_t>(word));
  return ids.is_virtual() && ids::is_stranger(static_cast<pid_t>(word)) ? -ESRCH : 0;
}

// Older headers lack these.
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

HKC_DIRECT(getpid, "", kGivesId)
HKC_DIRECT(getppid, "", kGivesId)
HKC_DIRECT(gettid, "", kGivesId)
HKC_DIRECT(getpgrp, "", gives<&Numbering::seen_group>)
HKC_DIRECT(getpgid, "q", gives<&Numbering::seen_group>)
HKC_DIRECT(getsid, "q", gives<&Numbering::seen_session>)
HKC_DIRECT(setsid, "", kGivesId)
HKC_DIRECT(setpgid, "", sets_group)

HKC_DIRECT(kill, "ik", kills)
HKC_DIRECT(tgkill, "iqk", takes_ids)
HKC_SYSTEM_CALL(tkill, SYS_tkill, "ik", takes_ids)
HKC_SYSTEM_CALL(rt_sigqueueinfo, SYS_rt_sigqueueinfo, "ikb", queues_signal)
HKC_SYSTEM_CALL(rt_tgsigqueueinfo, SYS_rt_tgsigqueueinfo, "iqkb", queues_signal)
HKC_DIRECT(pidfd_open, "i", takes_ids)
HKC_SYSTEM_CALL(pidfd_send_signal, SYS_pidfd_send_signal, "-kb", queues_signal)

HKC_DIRECT(sched_getscheduler, "q", takes_ids)
HKC_DIRECT(sched_setscheduler, "i", takes_ids)
HKC_DIRECT(sched_getparam, "q", takes_ids)
HKC_DIRECT(sched_setparam, "i", takes_ids)
HKC_DIRECT(sched_getattr, "q", takes_ids)
HKC_DIRECT(sched_setattr, "i", takes_ids)
HKC_DIRECT(sched_rr_get_interval, "q", takes_ids)
HKC_SYSTEM_CALL(sched_getaffinity, SYS_sched_getaffinity, "q", takes_ids)
HKC_SYSTEM_CALL(sched_setaffinity, SYS_sched_setaffinity, "i", takes_ids)
HKC_SYSTEM_CALL(getpriority, SYS_getpriority, "wq", takes_ids)
HKC_DIRECT(setpriority, "wi", takes_ids)
HKC_SYSTEM_CALL(ioprio_get, SYS_ioprio_get, "wq", takes_ids)
HKC_SYSTEM_CALL(ioprio_set, SYS_ioprio_set, "wi", takes_ids)
HKC_DIRECT(prlimit64, "i", swaps_limit)
HKC_ALIAS(prlimit, prlimit64)

HKC_DIRECT(process_vm_readv, "i", takes_ids)
HKC_DIRECT(process_vm_writev, "i", takes_ids)
HKC_SYSTEM_CALL(get_robust_list, SYS_get_robust_list, "q", takes_ids)
HKC_SYSTEM_CALL(kcmp, SYS_kcmp, "qq", takes_ids)
HKC_SYSTEM_CALL(move_pages, SYS_move_pages, "i", takes_ids)
HKC_SYSTEM_CALL(migrate_pages, SYS_migrate_pages, "i", takes_ids)
HKC_SYSTEM_CALL(perf_event_open, SYS_perf_event_open, "-q", takes_ids)
HKC_SYSTEM_CALL(ptrace, SYS_ptrace, "-i", takes_ids)

namespace {

long kills_group(Call& call) {
  const auto group = call.argument<pid_t>(0);
  return group < 0 ? from_raw(-EINVAL) : call.forward_to(hook_kill, {-group, call.argument<int>(1)});
}

// glibc's asks the kernel for the ids first, and a restart in between would lose the signal.
long raises(Call& call) {
  const int number = call.argument<int>(0);
  if (number == __SIGRTMIN || number == __SIGRTMIN + 1) return from_raw(-EINVAL);
  return call.forward_to(hook_tgkill, {own_id(call, hook_getpid), own_id(call, hook_gettid), number});
}

long queues_value(Call& call) {
  siginfo_t info = {};
  info.si_signo = call.argument<int>(1);
  info.si_code = SI_QUEUE;
  info.si_pid = static_cast<pid_t>(own_id(call, hook_getpid));
  info.si_uid = getuid();
  info.si_value.sival_ptr = call.argument<void*>(2);
  const auto target = call.argument<pid_t>(0);
  if (target > 0 && sent_with_label(call, target, info.si_signo, &info.si_value)) return 0;
  return call.forward_to(raw_hook_rt_sigqueueinfo, {target, info.si_signo, reinterpret_cast<long>(&info)});
}

long gets_priority(Call& call) {
  const long result = call.forward_to(raw_hook_getpriority, call.words());
  return result < 0 ? result : NZERO - result;
}

// For functions that do more than their system call, or that other preloaded libraries are known to replace.
long passes_ids_to_libc(Call& call) {
  host::outset();  // A library's constructor may be about to bind the thread.
  if (!call.is_apps()) return call();
  host::begin_brief_step();
  Words words = call.words();
  long result = from_raw(put_real_ids(call, ids::numbering(), words));
  for (size_t index = 0; index < words.size(); ++index) call.set_argument(index, words[index]);
  if (result == 0) result = call();
  host::end_brief_step();
  return result;
}

}  // namespace

HKC_OWN(killpg, "", kills_group)
HKC_OWN(raise, "", raises)
HKC_OWN(sigqueue, "", queues_value)
HKC_OWN(getpriority, "", gets_priority)
HKC_FUNCTION_OF("GLIBC_2.3.4", sched_getaffinity, "q", passes_ids_to_libc)
HKC_FUNCTION_OF("GLIBC_2.3.4", sched_setaffinity, "i", passes_ids_to_libc)
HKC_FUNCTION(ptrace, "-i", passes_ids_to_libc)

}  // namespace hkc::hijack
