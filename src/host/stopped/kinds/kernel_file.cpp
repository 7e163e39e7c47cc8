// Files and folders of /proc, /sys and cgroups. They are opened again by name, and show the new machine.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/of_process.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/ids/ids.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

bool is_kernel_file(const Probe& probe, const Saving&) {
  if (!probe.link.starts_with("/proc") && !probe.link.starts_with("/sys")) return false;
  struct statfs system{};
  return fstatfs(probe.fd, &system) == 0 &&
         (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
          system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC);
}

// Some files of a zombie can't be opened. Then the stand-in from open_kernel_file() stays, and reading it
// fails.
void reopen_late(const Probe& probe, const ProcessReference& reference, int64_t offset, LateSteps& late) {
  const bool is_gone = reference.standing == ProcessReference::Standing::gone;
  const pid_t process = is_gone ? 0 : ids::as_seen(reference.process);
  const pid_t thread = ids::as_seen(reference.thread);
  const char* rest = late.keep(reference.rest);
  late.add(probe.fd, "open its /proc file again", [=, fd = probe.fd, flags = probe.flags] {
    const auto open_for = [&](pid_t pid, pid_t tid) {
      using Path = sys::FixedText<256>;
      const Path path =
          thread == 0 ? Path("/proc/{}{}", pid, rest) : Path("/proc/{}/task/{}{}", pid, tid, rest);
      return Fd(::open(path.c_str(), (flags & O_PATH) != 0 ? flags : flags & ~O_NOFOLLOW));
    };
    Fd file;
    if (restored_id(process) != 0 && (thread == 0 || restored_id(thread) != 0)) {
      file = open_for(restored_id(process), restored_id(thread));
    } else {
      const EndedProcess ended;
      file = open_for(ended.pid(), ended.pid());
    }
    if (file && offset != 0) lseek(file.get(), offset, SEEK_SET);
    return !file || dup2(file.get(), fd) == fd;
  });
  copy_late(probe, late);
}

Result<std::string> save_kernel_file(const Probe& probe, Saving& saving) {
  const bool of_process = stands_for_process(probe.link);
  const ProcessReference reference = of_process ? reference_of(probe) : ProcessReference();
  if (const Status sound = check_reference(probe, reference); !sound) return sound.error();
  if (saving.output == nullptr) return std::string();
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  if (!of_process) return encode(KernelFile{probe.link, offset});
  reopen_late(probe, reference, offset, saving.output->late);
  return encode(KernelFile{});
}

}  // namespace

const Kind kKernelFile{KindId::kernel_file, is_kernel_file, save_kernel_file};

}  // namespace hkc::host::files
