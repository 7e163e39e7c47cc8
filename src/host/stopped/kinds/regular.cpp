// Regular files, named or not. What they hold is FileSaver's concern.
#include <fcntl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/kinds/locks.h"

namespace hkc::host::files {
namespace {

// Newer kernels call an anonymous inode regular too.
bool is_regular(const Probe& probe, const Saving&) {
  return S_ISREG(probe.status.st_mode) && probe.link.starts_with('/');
}

Result<std::string> save_regular(const Probe& probe, Saving& saving) {
  constexpr long kMessageQueueMagic = 0x19800202;
  // Only a name in the top folder is worth the question, which a network's file system would pass on.
  if (struct statfs system{}; (parent_of(probe.link) == "/" || parent_of(probe.link) == "/dev/mqueue") &&
                              fstatfs(probe.fd, &system) == 0 && system.f_type == kMessageQueueMagic)
    return refuse(probe, compose("the POSIX message queue {}, which hkc can't save", probe.link));
  Result<std::vector<Lock>> locks = save_locks(probe, saving);
  if (!locks) return locks.error();
  if (saving.output == nullptr) return std::string();
  const Result<uint32_t> file = saving.output->files.add(probe);
  if (!file) return file.error();
  note_late_seals(probe, saving.output->late);
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  return encode(Regular{file.unchecked(), offset, std::move(locks.unchecked()), is_inherited(probe)});
}

}  // namespace

void note_late_seals(const Probe& probe, LateSteps& late) {
  const int seals = fcntl(probe.fd, F_GET_SEALS);
  if (seals < 0 || (seals & kSealFutureWrite) == 0 || !can_write(probe.flags)) return;
  late.add(probe.fd, "seal it again", [fd = probe.fd, seals] {
    return fcntl(fd, F_GET_SEALS) == seals || fcntl(fd, F_ADD_SEALS, seals) == 0;
  });
}

const Kind kRegular{KindId::regular, is_regular, save_regular};

}  // namespace hkc::host::files
