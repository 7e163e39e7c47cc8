#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

Fd open_signalfd(const Description& description, Restoring&) {
  const uint64_t mask = decode<Signalfd>(description.state).mask;
  const auto fd = static_cast<int>(syscall(SYS_signalfd4, -1, &mask, sizeof mask, SFD_CLOEXEC));
  return with_flags(must_open(fd, "make a signalfd"), description);
}

}  // namespace

const Opener kSignalfdOpener{KindId::signalfd, nullptr, open_signalfd};

}  // namespace hkc::host::files
