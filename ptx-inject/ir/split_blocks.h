// From a list of statements to basic blocks.
#pragma once

#include "ptx-inject/ir/routine.h"

namespace hkc::ptx {

// The entry block stays empty, for passes to fill. fail()s if an instruction is malformed.
Routine split_blocks(const Function& function);

}  // namespace hkc::ptx
