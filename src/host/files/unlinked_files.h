// Making again what had no name. For hkc-restart; everything here fails by fail().
#pragma once

#include "src/host/files/kind.h"

namespace hkc::host::files {

// Linux 5.1 has it; older headers don't.
inline constexpr uint32_t kSealFutureWrite = 0x10;

// An unlinked file or a memfd, with its contents.
Fd make_unlinked(const File& file, const Restoring& restoring);
// Sets its mode and seals, once it has been opened as often as needed.
void finish_unlinked(int fd, const File& file);

// An empty directory that has been removed.
Fd make_removed_directory();

}  // namespace hkc::host::files
