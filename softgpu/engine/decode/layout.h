// The last steps of decoding, which need the function's control flow. They serve speed, not meaning.
#pragma once

#include "softgpu/engine/code.h"

namespace softgpu {

// Ranks the ops so that a block comes after those that lead to it, and a loop's exits after the whole loop.
// Running the lowest rank first then brings diverged lanes back together, however the text is ordered.
void rank_ops(Code& code);

// Turns the numbers of `register_rows` frame rows into offsets. Registers that live within one block, as most
// do, share rows and need no poison.
void allocate_frame(Code& code, u32 register_rows);

}  // namespace softgpu
