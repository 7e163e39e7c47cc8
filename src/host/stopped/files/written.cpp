#include "src/host/stopped/files/written.h"

namespace hkc::host::files {

void note_written(int, const char*) noexcept {}
void note_removed(int, const char*) noexcept {}
void note_unseen_writer() noexcept {}

}  // namespace hkc::host::files
