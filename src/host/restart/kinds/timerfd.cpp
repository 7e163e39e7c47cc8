#include <sys/timerfd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

Fd open_timerfd(const Description& description, Restoring&) {
  const int clock = decode<Timerfd>(description.state).clock;
  return with_flags(must_open(timerfd_create(clock, TFD_CLOEXEC), "make a timerfd"), description);
}

}  // namespace

const Opener kTimerfdOpener{KindId::timerfd, nullptr, open_timerfd};

}  // namespace hkc::host::files
