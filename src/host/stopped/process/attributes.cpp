#include "src/host/stopped/process/attributes.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

// A process must ask before it uses AMX's tiles. Older headers lack these.
constexpr int kGetPermittedRegisters = 0x1022;
constexpr int kPermitRegisters = 0x1023;
constexpr unsigned kTileData = 18;
// A process may forbid itself to make written memory executable.
constexpr int kSetWriteOrExecute = 65;
constexpr int kGetWriteOrExecute = 66;

rlimit limit_of(int resource) {
  rlimit limit = {};
  sys::call(SYS_getrlimit, resource, &limit);
  return limit;
}

void restore_limit(int resource, const rlimit& saved, bool is_own) {
  rlimit limit = limit_of(resource);
  if (is_own) limit.rlim_max = std::min(saved.rlim_max, limit.rlim_max);
  limit.rlim_cur = std::clamp(saved.rlim_cur, is_own ? 0 : limit.rlim_cur, limit.rlim_max);
  sys::call(SYS_setrlimit, resource, &limit);
  if (!is_own) note_launchers_limit(resource);
}

// Before Linux 6.3 only a try tells. The command to register for a barrier is twice that of the barrier.
long registered_barriers() {
  constexpr int kGetRegistrations = 512;
  long found = sys::call(SYS_membarrier, kGetRegistrations, 0, 0);
  if (found >= 0) return found;
  found = 0;
  for (const int barrier : {8, 32, 128})
    found |= sys::call(SYS_membarrier, barrier, 0, 0) == 0 ? 2 * barrier : 0;
  return found;
}

// 0 for a negative one, which takes a privilege.
uint64_t oom_score() {
  char text[16];
  return sys::to_number(sys::read_proc("/proc/self/oom_score_adj", text));
}

void raise_oom_score(uint64_t score) {
  if (score == 0 || score <= oom_score()) return;
  const sys::FixedText<16> text("{}", score);
  const sys::RawFile file("/proc/self/oom_score_adj", O_WRONLY);
  sys::call(SYS_write, file.get(), text.c_str(), text.view().size());
}

// Where the kernel would not move the break, it lies far from the heap. A page in its way makes sbrk() fail
// from now on, and malloc turns to mmap. glibc must learn of it too, or would take a higher break for
// success.
void retire_break(uint64_t address) {
  sys::call(SYS_mmap, sys::round_up(address), sys::kPageSize, PROT_NONE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (brk(reinterpret_cast<void*>(address)) != 0) abandon_restart("move the heap", -errno);
}

}  // namespace

void SavedAttributes::capture() {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    limits_[resource] = limit_of(resource);
    limit_is_own_[resource] = present_limit(resource) != outset().limits[resource];
  }
  break_ = sys::call(SYS_brk, 0);
  sys::call(SYS_arch_prctl, kGetPermittedRegisters, &permitted_registers_);
  sys::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper_);
  dumpable_ = sys::call(SYS_prctl, PR_GET_DUMPABLE);
  no_huge_pages_ = sys::call(SYS_prctl, PR_GET_THP_DISABLE);
  write_or_execute_ = sys::call(SYS_prctl, kGetWriteOrExecute);
  barriers_ = registered_barriers();
  oom_score_ = oom_score();
}

void SavedAttributes::restore() const {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    // That one is the job's mark, which names the old root.
    if (resource != RLIMIT_LOCKS) restore_limit(resource, limits_[resource], limit_is_own_[resource]);
  }
  if (const uint64_t now = sys::call(SYS_brk, 0); now != break_) retire_break(now);
  if ((permitted_registers_ >> kTileData) & 1U) {
    if (const long result = sys::call(SYS_arch_prctl, kPermitRegisters, kTileData))
      abandon_restart("use AMX", result);
  }
  for (long rest = barriers_; rest != 0; rest &= rest - 1) {
    if (const long result = sys::call(SYS_membarrier, rest & -rest, 0, 0); result < 0)
      abandon_restart("register for memory barriers, as the program had", result);
  }
  raise_oom_score(oom_score_);
  if (subreaper_) sys::call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  if (no_huge_pages_ == 1) sys::call(SYS_prctl, PR_SET_THP_DISABLE, 1);
  if (write_or_execute_ <= 0) return;
  if (const long result = sys::call(SYS_prctl, kSetWriteOrExecute, write_or_execute_))
    abandon_restart("forbid writable code, as the program had", result);
}

void SavedAttributes::restore_dumpable() const {
  if (dumpable_ == 0 || dumpable_ == 1) sys::call(SYS_prctl, PR_SET_DUMPABLE, dumpable_);
}

}  // namespace hkc::host
