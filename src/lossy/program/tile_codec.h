// One tile, between its values and its stored form. Both work in place, and fail() on an error.
//
// zfp promises no bound for values that are not finite, or that lie beside far larger ones. So a tile is
// decoded again at once, and every value that has not come back within the bound is stored as a patch.
#pragma once

#include <cstdint>

#include "src/lossy/array.h"

namespace hkc::lossy {

// Returns the size of the stored form. If that would be no shorter, the values stay as they are.
uint64_t encode_tile(Type type, const Extents& extents, double bound, char* slot);

void decode_tile(Type type, const Extents& extents, uint64_t stored_bytes, char* slot);

}  // namespace hkc::lossy
