#include "src/host/stopped/background.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cerrno>
#include <climits>

#include "src/host/stopped/ipc/usage.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/fault.h"
#include "src/sys/io.h"
#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/proc.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

constexpr long kCloseRange = 436;  // Linux 5.9.

void close_from_to(unsigned first, unsigned last) {
  if (first > last || sys::call(kCloseRange, first, last, 0) == 0) return;
  char buffer[1024];
  const uint64_t table_size = sys::number_after(sys::read_proc("/proc/self/status", buffer), "\nFDSize:");
  for (uint64_t fd = first; fd <= last && fd < std::max<uint64_t>(table_size, 1024); ++fd)
    sys::call(SYS_close, fd);
}

// Or the app's pipes would stay open, and its locks held, after it has closed them.
void close_all_but(std::span<int> keep) {
  std::ranges::sort(keep);
  unsigned next = 0;
  for (const int fd : keep) {
    if (fd < 0) continue;
    if (fd > 0) close_from_to(next, fd - 1);
    next = fd + 1;
  }
  close_from_to(next, UINT_MAX);
}

// If memory runs out after all, the checkpoint should go, and not the app.
void volunteer_for_the_oom_killer() {
  const sys::RawFile score("/proc/self/oom_score_adj", O_WRONLY);
  sys::call(SYS_write, score.get(), "1000", 4);
}

pid_t clone_named(const char* name, int exit_signal) {
  const pid_t pid = sys::call(SYS_clone, exit_signal, 0, 0, 0, 0);
  if (pid == 0) sys::call(SYS_prctl, PR_SET_NAME, name);
  return pid;
}

pid_t clone_in_background(const char* name, int exit_signal, std::span<const int> keep) {
  int closed[2];
  if (const long failure = sys::call(SYS_pipe2, closed, O_CLOEXEC)) return failure;
  sys::MappedVector<int> kept;
  kept.append(keep);
  kept.push_back(closed[1]);
  const pid_t pid = kept.failed() || sys::fault_at("clone-writer") ? -ENOMEM : clone_named(name, exit_signal);
  if (pid == 0) become_background_process(kept);
  sys::call(SYS_close, closed[1]);
  if (pid == 0) return 0;
  // Until the clone has let go of the app's descriptors, the app's own close() would free no lock or port.
  char nothing = 0;
  sys::call(SYS_read, closed[0], &nothing, 1);
  sys::call(SYS_close, closed[0]);
  return pid;
}

}  // namespace

bool has_room_for_clone(uint64_t free_memory, uint64_t cost) {
  constexpr uint64_t kRoomForTheWriter = 64 << 20;
  return free_memory > cost + kRoomForTheWriter;
}

pid_t clone_writer(std::span<const int> keep) { return clone_in_background("hkc-writer", 0, keep); }

// It leaves its group, which the job may kill, as `timeout` does. It ends with the collector anyway.
pid_t clone_holder(int link) {
  const pid_t holder = clone_in_background("hkc-holder", kStopSignal, {&link, 1});
  if (holder > 0) sys::call(SYS_setpgid, holder, holder);
  return holder;
}

pid_t clone_collector() { return clone_named("hkc-writer", 0); }

void become_background_process(std::span<int> keep) {
  sys::JobMark::leave_job();
  volunteer_for_the_oom_killer();
  detach_segments();
  close_all_but(keep);
}

}  // namespace hkc::host
