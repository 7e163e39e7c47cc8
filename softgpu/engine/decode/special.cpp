#include "softgpu/engine/decode/special.h"

#include <algorithm>

#include "softgpu/engine/decode/primitives.h"

namespace softgpu {
namespace {

constexpr u32 kWarpsPerMultiprocessor = 64;

// One that has the same value in every lane. A vector register gives the component of that number.
struct Uniform {
  std::string_view name;
  u64 (*value)(const Warp& warp, u32 component);
  bool wide = false;
  bool is_clock = false;
};

u64 component_of(const Dim3& d, u32 component) { return std::array{d.x, d.y, d.z}[component]; }
u64 cta_position(const Warp& warp, u32 i) { return component_of(warp.cta.position(), i); }
u64 grid_shape(const Warp& warp, u32 i) { return component_of(warp.grid.config.grid, i); }
u64 clock_now(const Warp& warp, u32) { return warp.grid.clock; }
u64 clock_high(const Warp& warp, u32) { return warp.grid.clock >> 32; }
u64 reserved_start(const Warp& warp, u32) { return warp.grid.shared_origin; }
u64 reserved_end(const Warp& warp, u32) { return warp.grid.shared_origin + kReservedSharedBytes; }

template <u64 kValue>
u64 always(const Warp&, u32) {
  return kValue;
}

// cooperative_groups finds its workspace in %envreg1 and %envreg2.
template <u32 kShift>
u64 workspace(const Warp& warp, u32) {
  return warp.grid.config.cooperative ? warp.grid.config.grid_workspace >> kShift : 0;
}

constexpr Uniform kVectors[] = {
    {"%ntid", [](const Warp& warp, u32 i) { return component_of(warp.grid.config.block, i); }},
    {"%ctaid", cta_position},
    {"%nctaid", grid_shape},
    {"%clusterid", cta_position},
    {"%nclusterid", grid_shape},
    {"%cluster_ctaid", always<0>},
    {"%cluster_nctaid", always<1>},
};

constexpr Uniform kScalars[] = {
    {"%warpid", [](const Warp& warp, u32) -> u64 { return warp.index; }},
    {"%nwarpid", always<kWarpsPerMultiprocessor>},
    {"%smid", [](const Warp& warp, u32) -> u64 { return warp.cta.multiprocessor(); }},
    {"%nsmid", [](const Warp& warp, u32) -> u64 { return warp.grid.config.multiprocessors; }},
    {"%gridid", [](const Warp& warp, u32) { return warp.grid.config.grid_id; }, true},
    {"%dynamic_smem_size",
     [](const Warp& warp, u32) -> u64 { return warp.grid.config.dynamic_shared_bytes; }},
    {"%total_smem_size", [](const Warp& warp, u32) -> u64 { return warp.grid.shared_bytes; }},
    {"%reserved_smem_offset_begin", reserved_start},
    {"%reserved_smem_offset_0", reserved_start},
    {"%reserved_smem_offset_1", reserved_start},
    {"%reserved_smem_offset_end", reserved_end},
    {"%reserved_smem_offset_cap", always<kReservedSharedBytes>},
    {"%envreg0", always<0>},
    {"%envreg1", workspace<32>},
    {"%envreg2", workspace<0>},
    {"%cluster_ctarank", always<0>},
    {"%cluster_nctarank", always<1>},
    {"%is_explicit_cluster", always<0>},
    {"%clock", clock_now, false, true},
    {"%clock_hi", clock_high, false, true},
    {"%clock64", clock_now, true, true},
    {"%globaltimer", clock_now, true, true},
    {"%globaltimer_lo", clock_now, false, true},
    {"%globaltimer_hi", clock_high, false, true},
};

struct Choice {
  const Uniform* uniform;
  u64 component;
};

template <class T>
void read_uniform(Warp& warp, const Op& op, Mask, void* out) {
  const auto choice = op.detail<Choice>();
  broadcast<T>(out, choice.uniform->value(warp, choice.component));
}

Row uniform_row(Builder& b, std::span<const Uniform> table, std::string_view name, u32 component) {
  const auto found = std::ranges::find(table, name, &Uniform::name);
  if (found == table.end()) return {};
  // The clock is brought up to date when a path stops.
  if (found->is_clock) emit_poll(b);
  b.emit(Op::Kind::kMap, found->wide ? read_uniform<u64> : read_uniform<u32>)
      .with(Choice{&*found, component});
  return b.result(found->wide);
}

Row lane_mask(Builder& b, std::string_view name) {
  // The lanes below, at and above this one that each mask holds.
  constexpr std::string_view kNames[] = {"%lanemask_lt", "%lanemask_eq", "%lanemask_le", "%lanemask_gt", "",
                                         "%lanemask_ge"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) return {};
  const Lanewise make = vectorised([](u32 lane, u32 parts) {
    const u32 own = 1U << lane % kLanes;
    return (-(parts & 1) & (own - 1)) | (-(parts >> 1 & 1) & own) | (-(parts >> 2) & (-own ^ own));
  });
  return b.apply(make, warp_rows::at(warp_rows::kLaneIndex), b.constant(found - kNames + 1));
}

}  // namespace

Row read_special(Builder& b, std::string_view name) {
  if (const size_t dot = name.find('.'); dot != std::string_view::npos) {
    const size_t component = std::string_view(".x.y.z").find(name.substr(dot));
    if (name.size() != dot + 2 || component == std::string_view::npos) return {};
    if (name.substr(0, dot) == "%tid") return warp_rows::at(warp_rows::kThreadIndex + component / 2);
    return uniform_row(b, kVectors, name.substr(0, dot), component / 2);
  }
  if (name == "%laneid") return warp_rows::at(warp_rows::kLaneIndex);
  return name.starts_with("%lanemask") ? lane_mask(b, name) : uniform_row(b, kScalars, name, 0);
}

}  // namespace softgpu
