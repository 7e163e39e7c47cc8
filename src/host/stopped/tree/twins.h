// Finds memory that an earlier member has too, at any address, so that the image holds it once. Mostly that
// is the libraries of processes that exec has parted.
#pragma once

#include <map>

#include "src/base/hash.h"
#include "src/host/stopped/tree/inheritance.h"

namespace hkc::host::tree {

class TwinFinder {
 public:
  // Takes out of `own` the pieces that have a twin. The rest must go into the member's section, and its
  // memory must stay held.
  std::vector<Twin> take_twins(uint32_t member, const HeldMemory& held, std::vector<PagePiece>& own);

 private:
  struct Original {
    uint32_t member = 0;
    int fd = -1;
    uint64_t address = 0;
    uint32_t last_user = 0;
  };

  bool have_same_bytes(const Original& original, int fd, const PagePiece& piece);

  std::map<std::pair<uint64_t, Hash>, Original> by_size_and_start_;
  std::vector<char> buffer_;
};

}  // namespace hkc::host::tree
