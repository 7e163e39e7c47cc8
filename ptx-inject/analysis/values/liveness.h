// Which registers hold a value that may yet be read.
#pragma once

#include <functional>
#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

using LiveSets = std::vector<std::vector<RegisterId>>;  // By block, each in ascending order.

// The registers that are live at the start of each `wanted` block; the other sets stay empty. Only the reads
// that `counts` accepts keep a register alive. Takes time in proportion to the live ranges.
LiveSets find_live(const Registers& registers, const std::vector<bool>& wanted,
                   const std::function<bool(RegisterId, Position)>& counts);

}  // namespace hkc::ptx
