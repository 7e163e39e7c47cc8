// Regular files, named or not. What they hold is FileSaver's concern.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/locks.h"
#include "src/host/files/named_files.h"
#include "src/host/files/system.h"
#include "src/host/files/unlinked_files.h"

namespace hkc::host::files {
namespace {

struct Regular {
  uint32_t file = 0;
  int64_t offset = 0;
  std::vector<Lock> locks;
  bool inherited = false;

  void fields(auto& io) { io(file, offset, locks, inherited); }
};

// Newer kernels call an anonymous inode regular too.
bool is_regular(const Probe& probe, const Saving&) {
  return S_ISREG(probe.status.st_mode) && probe.link.starts_with('/');
}

void note_late_seals(const Probe& probe, LateSteps& late) {
  const int seals = fcntl(probe.fd, F_GET_SEALS);
  if (seals < 0 || (seals & kSealFutureWrite) == 0 || !can_write(probe.flags)) return;
  late.add(probe.fd, "seal it again", [fd = probe.fd, seals] {
    return fcntl(fd, F_GET_SEALS) == seals || fcntl(fd, F_ADD_SEALS, seals) == 0;
  });
}

Result<std::string> save_regular(const Probe& probe, Saving& saving) {
  Result<std::vector<Lock>> locks = save_locks(probe, saving);
  if (!locks) return locks.error();
  if (saving.output == nullptr) return std::string();
  const Result<uint32_t> file = saving.output->files.add(probe);
  if (!file) return file.error();
  note_late_seals(probe, saving.output->late);
  const int64_t offset = std::max<off_t>(lseek(probe.fd, 0, SEEK_CUR), 0);
  return encode(Regular{*file, offset, std::move(*locks), is_inherited(probe)});
}

// `flock FILE hkc-restart ...`: the launcher has taken the lock for the program, as it did the first time.
bool lock_is_given_again(const Regular& regular, const Description& description, const Restoring& restoring) {
  const File& file = restoring.image.file(regular.file);
  struct stat given{};
  return regular.inherited && !regular.locks.empty() && file.home == File::Home::named &&
         given_to_restart(description.fds[0], given) && names_inode(restoring.path(file.path), given);
}

// `hkc-restart IMAGE <other`, where `app <input` was: the user asks for other input.
bool stdin_is_replaced(const Regular& regular, const Description& description, const Restoring& restoring) {
  struct stat given{};
  return regular.inherited && description.fds[0] == STDIN_FILENO && given_to_restart(STDIN_FILENO, given) &&
         S_ISREG(given.st_mode) && !names_inode(restoring.path_of_file(regular.file), given) &&
         restoring.image.file(regular.file).home == File::Home::named &&
         !is_unchanged(restoring.image.file(regular.file), path_of_fd(STDIN_FILENO), given);
}

void check_regular(const Description& description, const Restoring& restoring) {
  const auto regular = decode<Regular>(description.state);
  const File& file = restoring.image.file(regular.file);
  if (file.home == File::Home::named && !lock_is_given_again(regular, description, restoring)) {
    check_locks(regular.locks, restoring.path(file.path), description);
  }
}

Fd open_regular(const Description& description, Restoring& restoring) {
  const auto regular = decode<Regular>(description.state);
  const std::string path = restoring.path_of_file(regular.file);
  if (stdin_is_replaced(regular, description, restoring)) {
    log_warning("the program was reading {} as its standard input; it now reads another file",
                printable(path));
    return duplicate(STDIN_FILENO);
  }
  Fd fd = lock_is_given_again(regular, description, restoring) ? duplicate(description.fds[0])
                                                               : reopen(path, description);
  if (regular.offset != 0) must(lseek(fd.get(), regular.offset, SEEK_SET), "seek in " + printable(path));
  take_locks(regular.locks, path, fd.get());
  return fd;
}

}  // namespace

const Kind kRegular{KindId::regular, is_regular, save_regular, check_regular, open_regular};

}  // namespace hkc::host::files
