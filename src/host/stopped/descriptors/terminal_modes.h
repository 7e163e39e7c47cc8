// The modes of the terminal that the launcher gave the job.
#pragma once

#include <optional>
#include <span>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

// `descriptions` were made of `probes`. Nothing if the job has no terminal, or runs in its background: the
// modes are then the shell's. SIGTTIN must be blocked.
std::optional<TerminalModes> save_terminal_modes(std::span<const Probe> probes,
                                                 std::span<const Description> descriptions);

}  // namespace hkc::host::files
