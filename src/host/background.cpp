#include "src/host/background.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>

#include "src/host/proc.h"
#include "src/host/process.h"

namespace hkc::host {
namespace {

constexpr long kCloseRange = 436;  // Linux 5.9.

void close_from_to(unsigned first, unsigned last) {
  if (first > last || raw(kCloseRange, first, last, 0) == 0) return;
  char buffer[1024];
  const uint64_t table_size = number_after(read_proc("/proc/self/status", buffer), "\nFDSize:");
  for (uint64_t fd = first; fd <= last && fd < std::max<uint64_t>(table_size, 1024); ++fd) raw(SYS_close, fd);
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
  const RawFile score("/proc/self/oom_score_adj", O_WRONLY);
  raw(SYS_write, score.get(), "1000", 4);
}

}  // namespace

pid_t clone_writer(std::span<const int> keep) {
  int closed[2];
  if (const long failure = raw(SYS_pipe2, closed, O_CLOEXEC)) return failure;
  Scratch<int> kept;
  kept.append(keep.data(), keep.size());
  kept.push_back(closed[1]);
  const pid_t pid = kept.failed() ? -ENOMEM : raw(SYS_clone, 0, 0, 0, 0, 0);
  if (pid == 0) close_all_but(kept);
  raw(SYS_close, closed[1]);
  if (pid != 0) {
    // Until the clone has let go of the app's descriptors, the app's own close() would free no lock or port.
    char nothing = 0;
    raw(SYS_read, closed[0], &nothing, 1);
    raw(SYS_close, closed[0]);
    return pid;
  }
  raw(SYS_prctl, PR_SET_NAME, "hkc-writer");
  volunteer_for_the_oom_killer();
  return 0;
}

void Taken::wait() {
  while (writer > 0 && raw(SYS_wait4, writer, 0, __WCLONE, 0) == -EINTR) {
  }
  ended.reset();
}

}  // namespace hkc::host
