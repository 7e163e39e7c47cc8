#include <fcntl.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

Fd open_outlet(const Description& description, Restoring&) {
  const int number = decode<Outlet>(description.state).number;
  if (struct stat status{}; given_to_restart(number, status) && can_write(fcntl(number, F_GETFL))) {
    return duplicate(number);
  }
  log_warning(
      "descriptor {0} was a pipe from the launcher, and now has no reader; if the program writes to it, "
      "restart with {0}>FILE",
      number);
  std::array<int, 2> ends{};
  must(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  close(ends[0]);
  return with_flags(Fd(ends[1]), description);
}

}  // namespace

const Opener kOutletOpener{KindId::outlet, nullptr, open_outlet};

}  // namespace hkc::host::files
