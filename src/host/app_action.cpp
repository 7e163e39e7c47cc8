#include "src/host/app_action.h"

#include <linux/futex.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "src/ids/handlers.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

// Those that SA_RESTART has a say in. The kernel repeats some others, such as clone, whatever the flags.
constexpr std::array kRestartable{
    SYS_read,     SYS_readv,    SYS_write,    SYS_writev,       SYS_ioctl,          SYS_open,     SYS_openat,
    SYS_wait4,    SYS_waitid,   SYS_accept,   SYS_accept4,      SYS_connect,        SYS_recvfrom, SYS_recvmsg,
    SYS_recvmmsg, SYS_sendto,   SYS_sendmsg,  SYS_sendmmsg,     SYS_flock,          SYS_fcntl,    SYS_splice,
    SYS_tee,      SYS_vmsplice, SYS_sendfile, SYS_mq_timedsend, SYS_mq_timedreceive};

// hkc's handler has SA_RESTART, so the kernel has set an interrupted call up to be made again: the thread is
// back at the syscall instruction, whose return address is still in rcx.
void fail_interrupted_call(ucontext_t& context) {
  constexpr greg_t kSyscallSize = 2;
  greg_t* registers = context.uc_mcontext.gregs;
  if (registers[REG_RCX] != registers[REG_RIP] + kSyscallSize || registers[REG_R11] != registers[REG_EFL])
    return;
  const greg_t command = registers[REG_RSI] & FUTEX_CMD_MASK;
  const bool waits =
      registers[REG_RAX] == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
  if (!waits && std::ranges::count(kRestartable, registers[REG_RAX]) == 0) return;
  registers[REG_RAX] = -EINTR;
  registers[REG_RIP] += kSyscallSize;
}

}  // namespace

void run_app_handler(const KernelAction& action, siginfo_t& info, ucontext_t& context) {
  if ((action.flags & SA_RESTART) == 0) fail_interrupted_call(context);
  sys::set_signal_mask(mask_of(context) | action.mask |
                       (action.flags & SA_NODEFER ? 0 : sys::signal_bit(info.si_signo)));
  ids::hkc_call_handler(info.si_signo, &info, &context, action.handler);
}

void take_default_action(int number) {
  const KernelAction ours = action_of(number);
  set_action(number, {});
  sys::call(SYS_tgkill, sys::own_pid(), sys::own_tid(), number);
  sys::set_signal_mask(sys::set_signal_mask(~sys::signal_bit(number)));
  set_action(number, ours);
}

void queue_for_app_thread(const siginfo_t& info, pid_t waiter) {
  sys::MappedVector<pid_t> threads;
  sys::MappedVector<char> text;
  sys::list_threads(threads);
  pid_t chosen = 0;
  for (const pid_t thread : threads) {
    const std::string_view status = sys::read_thread_file(thread, "status", text);
    if (thread == sys::own_tid() || status.empty() || sys::has_exited(status)) continue;
    const bool takes_it = !sys::after(status, "\nSigBlk:").empty() &&
                          (sys::number_after(status, "\nSigBlk:", 16) & sys::signal_bit(info.si_signo)) == 0;
    if (chosen == 0 || thread == waiter || takes_it) chosen = thread;
    if (takes_it) break;
  }
  sys::call(SYS_rt_tgsigqueueinfo, sys::own_pid(), chosen == 0 ? sys::own_pid() : chosen, info.si_signo,
            &info);
}

}  // namespace hkc::host
