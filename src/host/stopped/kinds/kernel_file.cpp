// Files and folders of /proc, /sys and cgroups. They are opened again by name, and show the new machine.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/ids/proc.h"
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

// Such a file is tied to the address space and threads that exist when it is opened. If it was a thread's and
// the thread has ended, the stand-in from open_kernel_file() stays, and reading it fails.
void reopen_late(const Probe& probe, const std::string& path, int64_t offset, LateSteps& late) {
  std::array<char, 128> name{};
  if (ids::translate_path(ids::numbering(), &ids::Numbering::seen, AT_FDCWD, path, name).empty())
    path.copy(name.data(), name.size() - 1);
  late.add(probe.fd, "open its /proc file again", [name, offset, fd = probe.fd, flags = probe.flags] {
    ids::ProcPath room;
    const Fd file(::open(ids::real_path(AT_FDCWD, name.data(), room), flags & ~O_NOFOLLOW));
    if (file && offset != 0) lseek(file.get(), offset, SEEK_SET);
    return !file || dup2(file.get(), fd) == fd;
  });
  for (const int fd : std::span(probe.fds).subspan(1)) {
    late.add(fd, "copy a descriptor", [fd, first = probe.fd] { return dup2(first, fd) == fd; });
  }
}

Result<std::string> save_kernel_file(const Probe& probe, Saving& saving) {
  const std::vector<std::string_view> parts = split(probe.link, "/");
  const bool of_process = parts.size() >= 2 && parts[0] == "proc" && sys::to_number(parts[1]) != 0;
  if (of_process && parts[1] != read_link("/proc/self")) {
    return refuse(probe, compose("{}, which belongs to another process", probe.link));
  }
  if (saving.output == nullptr) return std::string();
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  if (!of_process) return encode(KernelFile{probe.link, offset});
  const std::string within(parts[1].end(), std::string_view(probe.link).end());
  reopen_late(probe, "/proc/self" + within, offset, saving.output->late);
  return encode(KernelFile{});
}

}  // namespace

const Kind kKernelFile{KindId::kernel_file, is_kernel_file, save_kernel_file};

}  // namespace hkc::host::files
