#include <sys/inotify.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

void check_inotify(const Description& description, const Restoring& restoring) {
  for (const std::string& path : decode<Inotify>(description.state).paths) {
    if (!is_carried(restoring, path)) restoring.require(restoring.path(path), "watched file or folder");
  }
}

// Late steps add the watches.
Fd open_inotify(const Description& description, Restoring&) {
  return with_flags(must_open(inotify_init1(IN_CLOEXEC), "make an inotify descriptor"), description);
}

}  // namespace

const Opener kInotifyOpener{KindId::inotify, check_inotify, open_inotify};

}  // namespace hkc::host::files
