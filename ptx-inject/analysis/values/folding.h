// What ptxas knows of a value when it compiles. That decides whether it fuses a product with a sum in another
// block, and whether it can unroll a loop completely.
#pragma once

#include <vector>

#include "ptx-inject/analysis/values/invariants.h"

namespace hkc::ptx {

enum class Known {
  unsure,       // It may be any of the others.
  literal,      // Or a copy or a conversion of one.
  in_bank,      // A parameter or a __constant__, which an instruction can name in place of a register.
  at_run_time,  // The same as `computed`, or else as `in_bank`.
  computed,     // The kernel loads or computes it into a register as it runs.
};

inline bool is_unknown_to_compiler(Known known) { return known >= Known::in_bank; }

// The writes of `reg` whose value `reader` may find.
std::vector<Position> reaching_writes(const Registers& registers, RegisterId reg, Position reader);

// Of an operand that the instruction at `reader` has.
Known how_known(const Registers& registers, const Invariants& invariants, const Operand& operand,
                Position reader);

}  // namespace hkc::ptx
