// The few ops that the decoding of operands needs, and that it shares with the instruction set.
#pragma once

#include "softgpu/engine/decode/builder.h"

namespace softgpu {

Row sum(Builder& b, Row x, Row y);
Row inverted(Builder& b, Row value);
// Marks an instruction that a thread may be using to wait for another.
void emit_poll(Builder& b);

}  // namespace softgpu
