#include <fcntl.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

void check_kernel_file(const Description& description, const Restoring& restoring) {
  const auto saved = decode<KernelFile>(description.state);
  if (!saved.path.empty()) require_path(restoring.path(saved.path), "system file");
}

Fd open_kernel_file(const Description& description, Restoring& restoring) {
  const auto saved = decode<KernelFile>(description.state);
  if (saved.path.empty()) return open_file("/dev/null", O_PATH).value();
  Fd fd = reopen(restoring.path(saved.path), description);
  if (saved.offset != 0) lseek(fd.get(), saved.offset, SEEK_SET);  // Not all of them can.
  return fd;
}

}  // namespace

const Opener kKernelFileOpener{KindId::kernel_file, check_kernel_file, open_kernel_file};

}  // namespace hkc::host::files
