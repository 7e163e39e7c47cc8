#include "restore/terminal/terminal_modes.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace hkc::restore {

LentTerminal::LentTerminal(const std::optional<host::files::TerminalModes>& modes) {
  if (!modes) return;
  modes_ = *modes;
  terminal_.reset(modes_.stream == host::files::TerminalModes::kControlling
                      ? open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                      : fcntl(modes_.stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (isatty(terminal_.get()) == 0) terminal_.reset();
}

// Any but the controlling terminal has no foreground.
bool LentTerminal::is_ours() const {
  const pid_t foreground = tcgetpgrp(terminal_.get());
  return foreground < 0 || foreground == getpgrp();
}

void LentTerminal::set_modes() {
  termios now{};
  if (is_set_ || !is_ours() || tcgetattr(terminal_.get(), &now) != 0) return;
  is_set_ = true;
  // Another program has taken the terminal, as in `hkc-restart IMAGE | less`.
  if ((now.c_lflag & ICANON) == 0 && (modes_.local & ICANON) != 0) return;
  const termios before = now;
  // The encoding, the erase key and the line's speed describe the terminal, and not the program.
  now.c_iflag = (modes_.input & ~IUTF8) | (now.c_iflag & IUTF8);
  now.c_oflag = modes_.output;
  now.c_lflag = modes_.local & ~(FLUSHO | PENDIN);
  modes_.characters.copy(reinterpret_cast<char*>(now.c_cc), sizeof now.c_cc);
  now.c_cc[VERASE] = before.c_cc[VERASE];
  if (now.c_iflag == before.c_iflag && now.c_oflag == before.c_oflag && now.c_lflag == before.c_lflag &&
      std::ranges::equal(now.c_cc, before.c_cc))
    return;
  before_ = before;
  tcsetattr(terminal_.get(), TCSANOW, &now);
}

void LentTerminal::put_modes_back() const {
  if (before_ && is_ours()) tcsetattr(terminal_.get(), TCSANOW, &*before_);
}

}  // namespace hkc::restore
