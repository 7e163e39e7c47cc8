// A requeued job runs `hkc run --resume -- ./app >out` again, and the shell empties `out` before hkc starts.
// The image carries what the program had printed, and this writes it again. For hkc-restart.
#pragma once

#include "src/host/restart/restoring.h"

namespace hkc::host::files {

// It only ever adds to a file, and only to one that hkc-restart was given as its stdout or stderr.
void refill_streams(const Restoring& restoring);

}  // namespace hkc::host::files
