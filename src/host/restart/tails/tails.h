// Repairs for an image that has no file history, such as one of format 1. What they cut off or overwrite is
// first made safe beside the image, as IMAGE.tail-NAME.
#pragma once

#include "src/host/restart/named_files.h"

namespace hkc::host::files {

// As in "cut /job/log back to 12 bytes".
std::string describe(const Repair& repair, const Restoring& restoring);
// Fails by fail().
void carry_out(const Repair& repair, const Restoring& restoring);

}  // namespace hkc::host::files
