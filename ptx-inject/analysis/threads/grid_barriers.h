// Finds the grid barriers of cooperative groups. grid.sync() compiles to this:
//
//   barrier.sync 0;
//   if (first thread of the CTA) {
//     token = atomicAdd(word, share);         // The arrival. The shares of all CTAs add up to 1 << 31.
//     while (((*word ^ token) >> 31) == 0);   // The spin.
//   }
//   barrier.sync 0;                           // The end.
//
// `word` lies in a workspace that the driver gives each cooperative launch, at the address in %envreg1 and
// %envreg2. Once all CTAs have come to the end of one barrier, the word holds nothing but its top bit, which
// may start either way. So they can go on from there with another workspace.
#pragma once

#include <string>
#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

struct GridWait {
  BlockId fork = kNoBlock;        // Where the first thread parts from the others.
  BlockId spin = kNoBlock;        // A loop of one block.
  RegisterId word = kNoRegister;  // What the spin last read.
  BlockId way_out = kNoBlock;     // The spin, or the last block after it that only the first thread runs.
  BlockId join = kNoBlock;        // Where that leads. It is the end, or runs straight into it.
  BlockId end = kNoBlock;
};

// A kernel may do other work between an arrival and its wait, so the two are listed apart.
struct GridBarriers {
  std::vector<Position> arrivals;  // By block and index.
  std::vector<GridWait> waits;     // In Flow::order.
  // By register: it depends on the workspace's address or contents, and so is of no use to another launch.
  std::vector<bool> is_of_workspace;
  std::string obstacle;  // If not empty, the kernel does something else with the workspace.
};

GridBarriers find_grid_barriers(const Registers& registers);

// Makes the analyses take the barriers' accesses for ones that load and signal nothing. What still looks like
// a wait is then the kernel's own.
void hide_grid_barriers(Routine& kernel, const GridBarriers& barriers);

}  // namespace hkc::ptx
