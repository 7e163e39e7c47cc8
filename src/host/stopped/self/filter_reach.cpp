#include "src/host/stopped/self/filter_reach.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include "src/sys/mapped_vector.h"

namespace hkc::host {
namespace {

// Those that filters often forbid, and that hkc never makes once the app runs.
constexpr std::array kNeverMade{SYS_ptrace,
                                SYS_mount,
                                SYS_umount2,
                                SYS_pivot_root,
                                SYS_chroot,
                                SYS_reboot,
                                SYS_kexec_load,
                                SYS_kexec_file_load,
                                SYS_init_module,
                                SYS_finit_module,
                                SYS_delete_module,
                                SYS_swapon,
                                SYS_swapoff,
                                SYS_acct,
                                SYS_settimeofday,
                                SYS_clock_settime,
                                SYS_adjtimex,
                                SYS_clock_adjtime,
                                SYS_sethostname,
                                SYS_setdomainname,
                                SYS_iopl,
                                SYS_ioperm,
                                SYS_syslog,
                                SYS_quotactl,
                                SYS_vhangup,
                                SYS_bpf,
                                SYS_perf_event_open,
                                SYS_keyctl,
                                SYS_add_key,
                                SYS_request_key,
                                SYS_userfaultfd,
                                SYS_uselib,
                                SYS_modify_ldt,
                                SYS_open_by_handle_at,
                                SYS_process_vm_writev,
                                SYS_unshare,
                                SYS_setns,
                                SYS_setuid,
                                SYS_setgid,
                                SYS_setreuid,
                                SYS_setregid,
                                SYS_setresuid,
                                SYS_setresgid,
                                SYS_setgroups,
                                SYS_setfsuid,
                                SYS_setfsgid,
                                SYS_fork,
                                SYS_vfork,
                                SYS_execveat,
                                SYS_fanotify_init};
// Later numbers are calls that hkc does without.
constexpr int kLastNumber = 452;

// What the accumulator holds on all ways to an instruction.
struct Arrival {
  bool is_reached = false;
  std::optional<uint32_t> value;

  void add(std::optional<uint32_t> other) {
    value = !is_reached || value == other ? other : std::nullopt;
    is_reached = true;
  }
};

std::optional<bool> is_taken(const sock_filter& jump, std::optional<uint32_t> value) {
  if (!value || BPF_SRC(jump.code) != BPF_K) return std::nullopt;
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ: return *value == jump.k;
    case BPF_JGT: return *value > jump.k;
    case BPF_JGE: return *value >= jump.k;
    default: return (*value & jump.k) != 0;
  }
}

std::optional<uint32_t> value_after(const sock_filter& step, uint32_t number) {
  if (step.code != (BPF_LD | BPF_W | BPF_ABS)) return std::nullopt;
  if (step.k == offsetof(seccomp_data, nr)) return number;
  if (step.k == offsetof(seccomp_data, arch)) return AUDIT_ARCH_X86_64;
  return std::nullopt;
}

bool is_harmless(const sock_filter& exit) {
  const uint32_t action = exit.k & SECCOMP_RET_ACTION_FULL;
  return BPF_RVAL(exit.code) == BPF_K &&
         (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_ERRNO);
}

// Jumps only go forwards, so one pass sees every way.
bool spares(std::span<const sock_filter> program, uint32_t number, std::span<Arrival> arrivals) {
  std::ranges::fill(arrivals, Arrival{});
  arrivals[0].add(0);
  for (size_t at = 0; at < program.size(); ++at) {
    const sock_filter& step = program[at];
    const auto [is_reached, value] = arrivals[at];
    const auto go = [&](uint64_t skipped, std::optional<uint32_t> next) {
      arrivals[std::min<uint64_t>(at + 1 + skipped, program.size())].add(next);
    };
    if (!is_reached) continue;
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (!is_harmless(step)) return false;
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
      go(0, value_after(step, number));
    } else if (BPF_OP(step.code) == BPF_JA) {
      go(step.k, value);
    } else {
      if (is_taken(step, value) != false) go(step.jt, value);
      if (is_taken(step, value) != true) go(step.jf, value);
    }
  }
  return true;
}

}  // namespace

bool spares_hkc(std::span<const sock_filter> program) {
  sys::MappedVector<Arrival> arrivals;
  if (!arrivals.resize(program.size() + 1)) return false;
  for (int number = 0; number <= kLastNumber; ++number) {
    if (std::ranges::count(kNeverMade, number) == 0 && !spares(program, number, arrivals)) return false;
  }
  return true;
}

}  // namespace hkc::host
