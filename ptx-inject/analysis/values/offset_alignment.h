// How aligned the offsets into shared variables are. ptxas works that out to merge neighbouring accesses into
// wide ones, and can't for an address that is restored from a slot.
#pragma once

#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

// By register: how many of its lowest bits, up to four, would always be 0 if each shared variable lay at
// address 0.
std::vector<uint8_t> count_zero_low_bits(const Program& program, const Registers& registers);

}  // namespace hkc::ptx
