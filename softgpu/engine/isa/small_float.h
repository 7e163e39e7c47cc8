// The floating-point formats that the host has no type for.
#pragma once

#include "softgpu/engine/code.h"

namespace softgpu {

// The first four are in the order in which PTX's modifiers are listed here: rn, rz, rm, rp.
enum class Rounding : u8 { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

double round_to_integer(double value, Rounding rounding);

struct SmallFloat {
  u8 exponent_bits = 0;
  u8 mantissa_bits = 0;
  bool has_infinity = true;

  u32 bits() const { return 1 + exponent_bits + mantissa_bits; }
  // Ignores whatever lies above the format's bits.
  double decode(u32 encoded) const;
  // With `finite`, what would be infinite is the largest finite value. Any NaN becomes the canonical one.
  u32 encode(double value, Rounding rounding = Rounding::kNearestEven, bool finite = false) const;
  // Zero, with its sign, for a subnormal.
  u32 flushed(u32 encoded) const;
};

inline constexpr SmallFloat kHalf{5, 10};
inline constexpr SmallFloat kBrainFloat{8, 7};
inline constexpr SmallFloat kTensorFloat{8, 10};
inline constexpr SmallFloat kE4M3{4, 3, false};
inline constexpr SmallFloat kE5M2{5, 2};

// A tf32 lies this far up in its 32 bits.
inline constexpr u32 kTensorFloatShift = 13;

}  // namespace softgpu
