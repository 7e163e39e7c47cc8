#include "src/host/files/kind.h"

#include <fcntl.h>

#include "src/base/log.h"
#include "src/host/files/system.h"

namespace hkc::host::files {
namespace {

// The first that matches a descriptor saves it.
constexpr std::array kKinds{&kStdio,   &kKernelFile, &kPath,     &kDevice, &kRegular,    &kOutlet, &kPipe,
                            &kEventfd, &kTimerfd,    &kSignalfd, &kEpoll,  &kSocketPair, &kSocket};

}  // namespace

std::string Restoring::path_of_file(uint32_t index) const {
  const File& file = image.file(index);
  return file.home == File::Home::named ? path(file.path) : path_of_fd(unlinked[index].get());
}

const Kind* kind_of(const Probe& probe, const Saving& saving) {
  for (const Kind* kind : kKinds) {
    if (kind->matches(probe, saving)) return kind;
  }
  return nullptr;
}

const Kind& kind_with(KindId id) {
  for (const Kind* kind : kKinds) {
    if (kind->id == id) return *kind;
  }
  fail_as_too_new(kRecordsSubject);
}

Fd reopen(const std::string& path, const Description& description) {
  constexpr int kLasting = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_NOATIME | O_PATH;
  const int flags = description.flags;
  // O_TMPFILE includes O_DIRECTORY, and O_NOFOLLOW would refuse a path through /proc.
  const int of_lookup =
      (flags & O_TMPFILE) == O_TMPFILE || path.starts_with(kOwnProc) ? 0 : flags & (O_DIRECTORY | O_NOFOLLOW);
  return must_open(open(path.c_str(), (flags & kLasting) | of_lookup | O_NOCTTY | O_CLOEXEC),
                   fmt::format("open {} again", printable(path)));
}

Fd with_flags(Fd fd, const Description& description) {
  must(fcntl(fd.get(), F_SETFL, description.flags), "set a descriptor's flags");
  return fd;
}

struct stat require_path(const std::string& path, std::string_view role) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 && lstat(path.c_str(), &status) != 0) {
    fail(os_error("can't find the {} {}", role, printable(path))
             .advise("put it back, or say where it is now with --map OLD=NEW"));
  }
  return status;
}

bool given_to_restart(int fd, struct stat& status) {
  // All that hkc-restart opens itself is close-on-exec.
  return fcntl(fd, F_GETFD) == 0 && fstat(fd, &status) == 0;
}

}  // namespace hkc::host::files
