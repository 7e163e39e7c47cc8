#include <fcntl.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/locks.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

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
    check_locks(regular.locks, restoring.present_path(restoring.path(file.path)), description);
  }
}

// A memfd can be run while its first description is open, but not while another is open for writing.
Fd open_anew(const Regular& regular, const std::string& path, const Description& description,
             Restoring& restoring) {
  const bool is_first = restoring.image.file(regular.file).home == File::Home::memfd &&
                        (description.flags & O_ACCMODE) == O_RDWR &&
                        restoring.given_memfds.insert(regular.file).second;
  if (!is_first) return reopen(path, description);
  Fd first = with_flags(duplicate(restoring.unlinked.at(regular.file).get()), description);
  must(lseek(first.get(), 0, SEEK_SET), "seek in a memfd");
  return first;
}

Fd open_regular(const Description& description, Restoring& restoring) {
  const auto regular = decode<Regular>(description.state);
  const std::string path = restoring.path_of_file(regular.file);
  if (stdin_is_replaced(regular, description, restoring)) {
    log_warning("the program was reading {} as its standard input; it now reads another file",
                printable(path));
    return duplicate(STDIN_FILENO);
  }
  Fd fd = lock_is_given_again(regular, description, restoring)
              ? duplicate(description.fds[0])
              : open_anew(regular, path, description, restoring);
  if (regular.offset != 0) must(lseek(fd.get(), regular.offset, SEEK_SET), "seek in " + printable(path));
  take_locks(regular.locks, path, fd.get());
  return fd;
}

}  // namespace

const Opener kRegularOpener{KindId::regular, check_regular, open_regular};

}  // namespace hkc::host::files
