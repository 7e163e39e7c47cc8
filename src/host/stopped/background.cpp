#include "src/host/stopped/background.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cerrno>
#include <climits>

#include "src/sys/io.h"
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

}  // namespace

pid_t clone_writer(std::span<const int> keep) {
  int closed[2];
  if (const long failure = sys::call(SYS_pipe2, closed, O_CLOEXEC)) return failure;
  sys::MappedVector<int> kept;
  kept.append(keep);
  kept.push_back(closed[1]);
  const pid_t pid = kept.failed() ? -ENOMEM : sys::call(SYS_clone, 0, 0, 0, 0, 0);
  if (pid == 0) close_all_but(kept);
  sys::call(SYS_close, closed[1]);
  if (pid != 0) {
    // Until the clone has let go of the app's descriptors, the app's own close() would free no lock or port.
    char nothing = 0;
    sys::call(SYS_read, closed[0], &nothing, 1);
    sys::call(SYS_close, closed[0]);
    return pid;
  }
  sys::call(SYS_prctl, PR_SET_NAME, "hkc-writer");
  volunteer_for_the_oom_killer();
  return 0;
}

}  // namespace hkc::host
