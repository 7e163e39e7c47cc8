// Giving hkc-restart's terminal the modes that the job's had, such as raw input without echo.
#pragma once

#include <termios.h>

#include <optional>

#include "src/base/file.h"
#include "src/host/records/files.h"

namespace hkc::restore {

class LentTerminal {
 public:
  // Before the standard streams are closed. It does nothing if there is no terminal.
  explicit LentTerminal(const std::optional<host::files::TerminalModes>& modes);

  // Sets them once. In the background it waits to be called again, since the terminal is then the shell's.
  void set_modes();
  // When the job has ended, which may have had no chance to do that itself. SIGTTOU must be blocked.
  void put_modes_back() const;

 private:
  bool is_ours() const;

  host::files::TerminalModes modes_;
  Fd terminal_;
  bool is_set_ = false;
  std::optional<termios> before_;  // If that changed anything.
};

}  // namespace hkc::restore
