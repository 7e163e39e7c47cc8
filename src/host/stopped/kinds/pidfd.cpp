// A pidfd of one of the job's processes or threads, or of one that has gone (descriptors/of_process.h).
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/ids/ids.h"

namespace hkc::host::files {
namespace {

bool is_pidfd(const Probe& probe, const Saving&) { return probe.link == kPidfdLink; }

// Since Linux 6.15, a pidfd keeps the status of a process that has been waited for.
int last_status(int fd) {
  struct {
    uint64_t wanted = 1U << 3U;  // PIDFD_INFO_EXIT
    std::array<uint32_t, 13> unused{};
    int32_t status = 0;
  } info;
  sys::call(SYS_ioctl, fd, _IOWR(0xFF, 11, info), &info);
  return info.status;
}

Result<std::string> save_pidfd(const Probe& probe, Saving& saving) {
  if (is_terse(probe.info())) return refuse(probe, "a pidfd, whose process this kernel doesn't show");
  const ProcessReference reference = reference_of(probe);
  if (const Status sound = check_reference(probe, reference); !sound) return sound.error();
  if (saving.output == nullptr) return std::string();
  const bool is_gone = reference.standing == ProcessReference::Standing::gone;
  const pid_t seen = is_gone ? 0 : ids::as_seen(reference.process);
  LateSteps& late = saving.output->late;
  late.add(probe.fd, "open its pidfd again", [seen, fd = probe.fd, flags = probe.flags] {
    if ((fcntl(fd, F_GETFL) & O_PATH) == 0) return true;  // hkc-restart has opened it.
    const pid_t real = restored_id(seen);
    const Fd pidfd = real != 0 ? open_pidfd_of(real, flags) : open_pidfd_of(EndedProcess().pid(), flags);
    return pidfd && dup2(pidfd.get(), fd) == fd;
  });
  copy_late(probe, late);
  return encode(is_gone ? Pidfd{true, probe.status.st_ino, last_status(probe.fd)} : Pidfd{});
}

}  // namespace

const Kind kPidfd{KindId::pidfd, is_pidfd, save_pidfd};

}  // namespace hkc::host::files
