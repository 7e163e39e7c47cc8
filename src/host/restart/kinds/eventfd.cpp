#include <sys/eventfd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

Fd open_eventfd(const Description& description, Restoring&) {
  const auto saved = decode<Eventfd>(description.state);
  Fd fd = must_open(eventfd(0, EFD_CLOEXEC | (saved.semaphore ? EFD_SEMAPHORE : 0)), "make an eventfd");
  must(eventfd_write(fd.get(), saved.count), "set an eventfd");
  return with_flags(std::move(fd), description);
}

}  // namespace

const Opener kEventfdOpener{KindId::eventfd, nullptr, open_eventfd};

}  // namespace hkc::host::files
