#include "src/host/stopped/descriptors/terminal_modes.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "src/host/stopped/common/family.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/sys/io.h"

namespace hkc::host::files {
namespace {

// The kernel's termios, which differs from libc's.
struct KernelModes {
  uint32_t input, output, control, local;
  char discipline;
  std::array<char, 19> characters;
};

bool is_in_background_of(int terminal) {
  pid_t foreground = 0;
  // Any but the controlling terminal has no background.
  if (sys::call(SYS_ioctl, terminal, TIOCGPGRP, &foreground) != 0) return false;
  if (foreground != 0) return foreground != sys::call(SYS_getpgid, 0) && !is_of_this_job(foreground);
  // In a pid namespace, every group outside it has that id. A read from the background fails, even of
  // nothing.
  char nothing = 0;
  return sys::call(SYS_read, sys::RawFile("/dev/tty", O_NONBLOCK).get(), &nothing, 0) == -EIO;
}

}  // namespace

std::optional<TerminalModes> save_terminal_modes(std::span<const Probe> probes,
                                                 std::span<const Description> descriptions) {
  for (size_t index = 0; index < probes.size(); ++index) {
    const Probe& probe = probes[index];
    const KindId kind = descriptions[index].kind;
    KernelModes modes{};
    if (!S_ISCHR(probe.status.st_mode) || (kind != KindId::stdio && probe.link != "/dev/tty") ||
        sys::call(SYS_ioctl, probe.fd, TCGETS, &modes) != 0)
      continue;
    if (is_in_background_of(probe.fd)) return std::nullopt;
    int stream = TerminalModes::kControlling;
    for (const int each : {STDERR_FILENO, STDOUT_FILENO, STDIN_FILENO}) {
      if (was_inherited_as(each, probe.status)) stream = each;
    }
    return TerminalModes{
        stream, modes.input, modes.output, modes.local, {modes.characters.begin(), modes.characters.end()}};
  }
  return std::nullopt;
}

}  // namespace hkc::host::files
