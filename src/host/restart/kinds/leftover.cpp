#include <fcntl.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

Fd open_leftover(const Description& description, Restoring&) {
  const auto saved = decode<Leftover>(description.state);
  if (struct stat status{}; given_to_restart(saved.number, status)) return duplicate(saved.number);
  log_warning(
      "descriptor {0} was {1} from the launcher, and can no longer be used; if the program needs it, restart "
      "with {0}<FILE",
      saved.number, printable(saved.link));
  return open_file("/dev/null", O_PATH).value();
}

}  // namespace

const Opener kLeftoverOpener{KindId::leftover, nullptr, open_leftover};

}  // namespace hkc::host::files
