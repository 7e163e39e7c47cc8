// Finds the pages that a forked child still has in common with its parent, so that the image holds them once.
//
// Without root, the kernel does not say which pages two processes share. So their contents are compared, in
// the holders' memory, which stands still.
#pragma once

#include <span>
#include <vector>

#include "src/host/records/tree.h"
#include "src/host/stopped/memory/memory.h"

namespace hkc::host::tree {

struct HeldMemory {
  int fd = -1;      // Its /proc/PID/mem.
  PageRange stack;  // The holder runs on it, so its bytes may differ each time they are read.
  std::span<const PagePiece> pieces;  // In order of address.
};

struct Inheritance {
  std::vector<PageRange> inherited;
  std::vector<PagePiece> own;
};

// A page that can't be read or compared counts as the child's own.
Inheritance find_inheritance(const HeldMemory& child, const HeldMemory& parent);

}  // namespace hkc::host::tree
