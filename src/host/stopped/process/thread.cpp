#include "src/host/stopped/process/thread.h"

#include <asm/prctl.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include "src/host/records/process.h"
#include "src/host/stopped/self/go_runtime.h"
#include "src/ids/ids.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

constexpr uint32_t kSmallestRseq = 32;
constexpr ptrdiff_t kTidInGlibcThread = 0x2d0;

const ptrdiff_t* rseq_offset = nullptr;
const uint32_t* rseq_size = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local RseqArea apps_rseq;

char* thread_pointer() {
  char* pointer = nullptr;
  asm volatile("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

}  // namespace

void set_rseq_layout(const ptrdiff_t* offset, const uint32_t* size) {
  rseq_offset = offset;
  rseq_size = size;
}

void note_apps_rseq(const RseqArea& area) { apps_rseq = area; }

RseqArea own_rseq_area() {
  if (apps_rseq.address != nullptr) return apps_rseq;
  if (!rseq_size || *rseq_size == 0) return {};
  auto* area = reinterpret_cast<int32_t*>(thread_pointer() + *rseq_offset);
  const int32_t cpu = area[1];
  if (cpu < 0) return {};
  return {area, std::max(*rseq_size, kSmallestRseq)};
}

void drop_capabilities() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[2] = {};
  sys::call(SYS_capset, &header, none);
}

void Thread::capture() {
  tid = sys::own_tid();
  seen_tid = ids::as_seen(tid);
  locks.capture(tid);
  sys::call(SYS_arch_prctl, ARCH_GET_FS, &fs_base);
  sys::call(SYS_arch_prctl, ARCH_GET_GS, &gs_base);
  if (sys::call(SYS_prctl, PR_GET_TID_ADDRESS, &tid_address) != 0) {
    // Some sandboxes won't say.
    auto* usual = reinterpret_cast<int*>(thread_pointer() + kTidInGlibcThread);
    if (*usual == tid) tid_address = usual;
  }
  sys::call(SYS_get_robust_list, 0, &robust_list, &robust_list_size);
  has_rseq = own_rseq_area().address != nullptr;
  no_new_privileges = sys::call(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1;
  scheduling.capture();
  credentials.capture();
  sandbox.capture();
  usage.capture();
  sys::call(SYS_prctl, PR_GET_NAME, name);
  sys::call(SYS_prctl, PR_GET_PDEATHSIG, &parent_death_signal);
}

void Thread::restore(uint32_t hand_over_flags) {
  new_tid = sys::own_tid();
  if (tid_address && *tid_address == tid) *tid_address = new_tid;
  if (new_tid != tid) renumber_go_thread(tid, new_tid);
  sys::call(SYS_set_tid_address, tid_address);
  if (gs_base) sys::call(SYS_arch_prctl, ARCH_SET_GS, gs_base);
  if (robust_list) sys::call(SYS_set_robust_list, robust_list, robust_list_size);
  if (has_rseq) {
    const RseqArea area = own_rseq_area();
    // Marked as unregistered, glibc asks the kernel for the CPU instead.
    if (sys::call(SYS_rseq, area.address, area.size, 0, area.signature) != 0)
      static_cast<int32_t*>(area.address)[1] = -2;
  }
  if (no_new_privileges) sys::call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  scheduling.restore();
  sys::call(SYS_prctl, PR_SET_NAME, name);
  if (hand_over_flags & kDropCapabilities) drop_capabilities();
  // The root's ties it to hkc-restart.
  if (hand_over_flags & kBelowRoot) sys::call(SYS_prctl, PR_SET_PDEATHSIG, parent_death_signal);
}

}  // namespace hkc::host
