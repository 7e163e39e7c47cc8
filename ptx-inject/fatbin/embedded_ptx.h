// The copy of its PTX that ptxas leaves in a cubin under -lineinfo or -g, as for every kernel of Triton's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::ptx {

// False for a cubin that is damaged, or that was linked and so may have the PTX of only some objects.
bool has_embedded_ptx(std::string_view cubin);

// That PTX, with its lines where they were. An error if it may not be all that ptxas read.
Result<std::string> embedded_ptx(std::string_view cubin);

// The options with which all of a cubin's `objects` were assembled, if it records them and they are equal.
// ptxas records them from version 13 on, and before that for sm_100 and later.
std::optional<std::string> recorded_options(std::string_view cubin, size_t objects = 1);

}  // namespace hkc::ptx
