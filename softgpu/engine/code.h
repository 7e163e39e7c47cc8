// A decoded function. Each PTX instruction becomes a few ops, and each op works on all of a warp's lanes.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace softgpu {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

class Warp;

inline constexpr u32 kLanes = 32;
using Mask = u32;  // A bit for each lane.
inline constexpr Mask kAllLanes = ~Mask{0};

inline u32 first_lane(Mask lanes) { return std::countr_zero(lanes); }

// Baseline x86-64 has no instruction for this, and most masks are full.
inline u32 count_lanes(Mask lanes) { return lanes == kAllLanes ? kLanes : std::popcount(lanes); }

// Testing a mask against these vectorises where shifting it does not.
template <class T>
inline constexpr std::array<T, kLanes> kLaneBits = [] {
  std::array<T, kLanes> bits = {};
  for (u32 lane = 0; lane < kLanes; ++lane) bits[lane] = T{1} << lane;
  return bits;
}();

template <class Visit>
void for_lanes(Mask lanes, Visit&& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

// The same, for a short `visit` on a hot path.
template <class Visit>
[[gnu::always_inline]] inline void for_lanes_unrolled(Mask lanes, Visit&& visit) {
  if (lanes != kAllLanes) return for_lanes(lanes, visit);
#pragma GCC unroll 8
  for (u32 lane = 0; lane < kLanes; ++lane) visit(lane);
}

constexpr u64 align_up(u64 value, u64 alignment) { return (value + alignment - 1) / alignment * alignment; }

// A value for each lane, in cells of 32 bits or, if wide, 64. A narrower value lies in the low bits of its
// cell, with junk above. A predicate is its cell's top bit.
struct Row {
  enum class Bank : u8 { kNone, kFrame, kConstants, kWarp };

  u32 offset = 0;
  Bank bank = Bank::kNone;
  bool wide = false;

  explicit operator bool() const { return bank != Bank::kNone; }
  bool operator==(const Row&) const = default;
};

// Storage for one narrow row, or half of a wide one.
struct alignas(32) RowUnit {
  RowUnit() {}  // NOLINT(modernize-use-equals-default): leaves the cells unwritten even inside a vector.
  u32 cells[kLanes];
};

// The rows of Bank::kWarp. Lanes that meet at a collective may be in different functions, so they hand over
// their operands in the inputs and find their results in the outputs.
namespace warp_rows {

inline constexpr u32 kThreadIndex = 0;  // x, y and z.
inline constexpr u32 kLaneIndex = 3;
inline constexpr u32 kCarry = 4;
inline constexpr u32 kMemberMask = 5;
inline constexpr u32 kUnblended = 6;
inline constexpr u32 kTemporaries = 7;
inline constexpr u32 kInputs = kTemporaries + 40;  // These and the outputs are narrow.
inline constexpr u32 kOutputs = kInputs + 24;
inline constexpr u32 kCount = kOutputs + 8;

constexpr Row at(u32 index, bool wide = false) {
  return {static_cast<u32>(index * 2 * sizeof(RowUnit)), Row::Bank::kWarp, wide};
}

}  // namespace warp_rows

enum class Space : u8 { kGeneric, kGlobal, kShared, kLocal, kConstant, kParameter };

struct Op;
// `out` is where a kMap op's result goes, and is null for the other kinds.
using Handler = void (*)(Warp& warp, const Op& op, Mask lanes, void* out);

struct Op {
  enum class Kind : u8 {
    kMap,      // Writes every lane of `out`; the warp keeps those that are active.
    kEffect,   // Touches only the active lanes.
    kBranch,   // To `target`; has no handler.
    kControl,  // Takes over the warp's current path, which is at this op and holds just the active lanes.
  };

  Handler run = nullptr;
  Kind kind = Kind::kEffect;
  u8 weight = 0;  // 1 for the first op of a PTX instruction.
  bool guard_negated = false;
  Space space = Space::kGeneric;
  u32 rank = 0;  // Of diverged lanes, those at the lowest rank run first.
  Row guard;
  std::array<Row, 5> in;
  std::array<Row, 4> out;

  u32 target = 0;       // An index into Code::ops.
  u32 target_rank = 0;  // For a loop's back edge, above every rank in the loop.
  u32 line = 0;
  bool ends_path = false;   // Its active lanes never go on to the next op.
  bool uniform = false;     // .uni: the lanes that come to it together must all go the same way.
  s64 displacement = 0;     // Added to the address in in[0].
  Handler inner = nullptr;  // For handlers that wrap another.
  std::array<u64, 2> detail_bits = {};

  // Whatever else the handler needs to know.
  template <class T>
  T detail() const {
    T value;
    std::memcpy(static_cast<void*>(&value), detail_bits.data(), sizeof(T));
    return value;
  }
  template <class T>
  Op& with(const T& value) {
    static_assert(sizeof(T) <= sizeof(detail_bits) && std::is_trivially_copyable_v<T>);
    std::memcpy(detail_bits.data(), &value, sizeof(T));
    return *this;
  }
};

// A place in a frame's local memory. The parameters of calls live there too.
struct Slot {
  u32 offset = 0;
  u32 size = 0;
};

struct Signature {
  std::vector<Slot> results;
  std::vector<Slot> parameters;
};

struct Code {
  std::vector<Op> ops;
  std::vector<RowUnit> constants;
  u32 frame_units = 0;
  u32 poisoned_units = 0;  // The first ones. The others are always written before they are read.
  u32 local_bytes = 0;
  u32 local_alignment = 16;
  Signature signature;
  std::vector<Signature> calls;  // The caller's side of each call.
};

}  // namespace softgpu
