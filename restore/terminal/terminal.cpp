#include "restore/terminal/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "src/sys/io.h"

namespace hkc::restore {
namespace {

sys::RawFile controlling_terminal() { return sys::RawFile("/dev/tty", O_NONBLOCK); }

}  // namespace

void lead_again(image::Leadership leadership) {
  if (leadership == image::Leadership::group) setpgid(0, 0);
  if (leadership == image::Leadership::session) setsid();
}

bool is_in_foreground() { return tcgetpgrp(controlling_terminal().get()) == getpgrp(); }

void take_terminal_back() {
  const sys::RawFile terminal = controlling_terminal();
  const pid_t holder = tcgetpgrp(terminal.get());
  if (holder > 1 && kill(-holder, 0) != 0 && errno == ESRCH) tcsetpgrp(terminal.get(), getpgrp());
}

}  // namespace hkc::restore
