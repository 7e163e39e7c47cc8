// The loops of a kernel's machine code, and what became of them in a variant.
//
// A poll, and all that lies behind one, is left out: it runs once in thousands of instructions. So is the
// slow path that ptxas keeps for a collective whose lanes have parted.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "tests/machine_code/listing.h"

namespace hkc::test {

// One loop of the original, beside the loop of the variant that came from the same PTX.
struct LoopChange {
  size_t start = 0;  // The index of its first instruction, in the original and in the variant.
  size_t start_after = 0;
  bool is_hot = false;        // It has no inner loop, and may make many trips.
  unsigned instructions = 0;  // Without those of inner loops.
  // The same for as many trips of the PTX, however each was unrolled. Absent if the variant has no such loop.
  std::optional<double> instructions_after;
  // The original joins the lanes of a warp after this loop, or after a branch in it, and the variant does
  // not.
  bool lost_reconvergence = false;
};

// The marks of the PTX loops of two kinds, without those of their inner loops.
struct LoopKinds {
  std::set<unsigned> brief;            // It makes only a few trips, as what is left over from unrolling does.
  std::set<unsigned> uniform;          // Lanes that enter it together leave it together.
  std::set<unsigned> uniform_results;  // And the marks of all instructions that give each lane the same.
};

// Both need marks.
std::vector<LoopChange> compare_loops(const MachineCode& original, const MachineCode& variant,
                                      const LoopKinds& kinds);

}  // namespace hkc::test
