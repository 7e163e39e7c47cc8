// The probe's kernels, as PTX, so that no toolkit is needed. Each thread steps a linear congruential
// generator, whose state after any number of trips the host can work out at once. Results are added to `out`,
// so a CTA that runs twice or never shows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/format.h"

namespace hkc::probe {

inline constexpr uint32_t kThreads = 64;
inline constexpr uint32_t kMultiplier = 1664525;
inline constexpr uint32_t kIncrement = 1013904223;

struct KernelSource {
  std::string_view name;
  std::string_view before;
  std::string_view in_loop;
  std::string_view after;
  // The thread in its CTA whose generator thread `tid` ends up with, and how many steps that has made.
  uint32_t (*origin)(uint32_t tid, uint32_t trips);
  uint32_t (*steps)(uint32_t origin, uint32_t trips);
};

inline constexpr std::string_view kTakeNeighbours =
    "st.shared.u32 [%mine], %x; bar.sync 0; ld.shared.u32 %x, [%next]; bar.sync 0;";
inline constexpr std::string_view kUnevenRound =
    "shr.u32 %t, %n, 7; mul.lo.u32 %t, %t, %tidx; sub.u32 %n, %n, %t; mov.u32 %t, 0; round: mov.u32 %i, 0;";

inline uint32_t itself(uint32_t tid, uint32_t) { return tid; }
inline uint32_t all_trips(uint32_t, uint32_t trips) { return trips; }

inline uint32_t neighbour(uint32_t tid, uint32_t) { return (tid + 1) % kThreads; }
inline uint32_t fewer_trips(uint32_t origin, uint32_t trips) { return trips - (trips >> 7) * origin; }

inline uint32_t two_uneven_rounds(uint32_t origin, uint32_t trips) {
  return 2 * std::max(1U, trips >> (origin % 4 * 8));
}

inline constexpr KernelSource kKernels[] = {
    {"tier_t", "", "", "", itself, all_trips},
    // Three lanes in four soon leave the inner loop, and wait at its end for their warp to come together.
    {"divergent",
     "and.b32 %t, %tidx, 3; shl.b32 %t, %t, 3; shr.u32 %n, %n, %t; mov.u32 %t, 0; "
     "round: .pragma \"nounroll\"; mov.u32 %i, 0;",
     "", "add.u32 %t, %t, 1; setp.lt.u32 %p, %t, 2; @%p bra round;", itself, two_uneven_rounds},
    {"tier_u", "", kTakeNeighbours, "", [](uint32_t tid, uint32_t trips) { return (tid + trips) % kThreads; },
     all_trips},
    {"gathering", "shr.u32 %t, %n, 7; mul.lo.u32 %t, %t, %tidx; sub.u32 %n, %n, %t;", "", kTakeNeighbours,
     neighbour, fewer_trips},
    // Only the lanes of a warp meet, within a loop of one trip.
    {"warp_gathering", kUnevenRound, "",
     "bar.warp.sync -1; add.u32 %t, %t, 1; setp.lt.u32 %p, %t, 1; @%p bra round;", itself, fewer_trips},
    // The same before a barrier.
    {"tier_p", kUnevenRound, "",
     "bar.warp.sync -1; add.u32 %t, %t, 1; setp.lt.u32 %p, %t, 1; @%p bra round; "
     "st.shared.u32 [%mine], %x; bar.sync 0; ld.shared.u32 %x, [%next]; bar.sync 0;",
     neighbour, fewer_trips},
    // Reading %gridid ties its CTAs to one launch.
    {"drain", "mov.u64 %a, %gridid;", "", "", itself, all_trips},
};

inline std::string module_text() {
  std::string text = ".version 7.0\n.target sm_70\n.address_size 64\n";
  for (const KernelSource& kernel : kKernels) {
    text += fmt::format(R"(
.visible .entry {0}(.param .u64 out, .param .u64 started, .param .u32 trips) {{
  .reg .b32 %tidx, %id, %x, %i, %n, %t, %mine, %next;
  .reg .b64 %out, %a;
  .reg .pred %p;
  .shared .align 4 .b8 ring[{7}];
  mov.u32 %tidx, %tid.x; mov.u32 %t, %ctaid.x; mad.lo.u32 %id, %t, {1}, %tidx;
  ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %id, 4, %out;
  red.global.add.u32 [%out], 1;
  setp.ne.u32 %p, %id, 0; @%p bra announced;
  ld.param.u64 %a, [started]; cvta.to.global.u64 %a, %a; st.volatile.global.u32 [%a], 1; membar.sys;
announced:
  mov.u32 %mine, ring; mad.lo.u32 %mine, %tidx, 4, %mine;
  add.u32 %t, %tidx, 1; and.b32 %t, %t, {8}; mov.u32 %next, ring; mad.lo.u32 %next, %t, 4, %next;
  ld.param.u32 %n, [trips]; mov.u32 %i, 0; mov.u32 %x, %id;
  {4}
again:
  mad.lo.u32 %x, %x, {2}, {3};
  {5}
  add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra again;
  {6}
  red.global.add.u32 [%out], %x;
  ret;
}}
)",
                        kernel.name, kThreads, kMultiplier, kIncrement, kernel.before, kernel.in_loop,
                        kernel.after, kThreads * 4, kThreads - 1);
  }
  return text;
}

// What one launch adds to out[id].
inline uint32_t expected(const KernelSource& kernel, uint32_t id, uint32_t trips) {
  const uint32_t origin = kernel.origin(id % kThreads, trips);
  uint32_t x = id - id % kThreads + origin;
  uint32_t multiplier = kMultiplier;
  uint32_t increment = kIncrement;
  for (uint32_t steps = kernel.steps(origin, trips); steps != 0; steps >>= 1) {
    if (steps & 1) x = x * multiplier + increment;
    increment *= multiplier + 1;
    multiplier *= multiplier;
  }
  return x + 1;
}

}  // namespace hkc::probe
