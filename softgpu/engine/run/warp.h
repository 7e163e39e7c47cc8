// 32 threads that run together where they can, and apart where they must.
//
// A path is a set of lanes at one op of one frame. One path is current and the others are parked. The
// runnable path with the lowest rank goes first, so that lanes catch up with each other and merge; one that
// has been passed over for too long gets a turn regardless, so that a spinning lane starves nobody.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "softgpu/engine/code.h"
#include "softgpu/engine/run/async_copies.h"
#include "softgpu/engine/run/call_stack.h"
#include "softgpu/engine/run/cta.h"
#include "softgpu/engine/run/grid.h"

namespace softgpu {

struct Path {
  enum class Wait : u8 { kNone, kBarrier, kCollective, kAlignedCollective };

  const Op* op = nullptr;
  Frame* frame = nullptr;
  Mask lanes = 0;
  u32 rank = 0;
  Wait wait = Wait::kNone;

  // These lanes of this path, runnable at `next`.
  Path continued(const Op* next, Mask some) const { return {next, frame, some, next->rank}; }
};

class Warp {
 public:
  Warp(Grid& owner, Cta& block, u32 position);

  // A turn is `length` warp instructions. The first after the CTA has started enters the kernel.
  void begin_turn(u32 length);
  // Returns true at the end of the turn, or false once the grid has counted `end` thread-instructions.
  bool run(u64 end);

  template <class T>
  T* row(Row r) const {
    return reinterpret_cast<T*>(banks_[static_cast<size_t>(r.bank)] + r.offset);
  }
  u64 cell(Row r, u32 lane) const { return r.wide ? row<u64>(r)[lane] : row<u32>(r)[lane]; }
  void set_cell(Row r, u32 lane, u64 value) const {
    if (r.wide) {
      row<u64>(r)[lane] = value;
    } else {
      row<u32>(r)[lane] = value;
    }
  }
  // The lanes in which a predicate holds.
  Mask truth(Row r) const;

  Mask live() const { return live_; }
  Dim3 thread(u32 lane) const { return grid.config.block.position(index * kLanes + lane); }
  Frame& frame() const { return *current_.frame; }

  // For kControl ops, which must account for every lane of the current path with these.
  const Path& current() const { return current_; }
  void park(const Path& path);
  void exit(Mask lanes);
  void wait(Path::Wait reason);
  // Goes on, but lets others run sooner: the lanes may be waiting for them.
  void yield();

  // For the CTA.
  void pass_barrier(u32 result);
  [[noreturn]] void report_deadlock() const;

  Grid& grid;
  Cta& cta;
  const u32 index;
  CallStack stack;
  AsyncCopies copies;

 private:
  std::span<Path> parked() { return {parked_.data(), parked_count_}; }
  std::span<const Path> parked() const { return {parked_.data(), parked_count_}; }
  void enter_kernel();
  void use_frame(Frame& frame);
  void favour_a_starved_path();
  bool pick_path();
  bool select_runnable();
  void run_path(u32 fuel);
  void run_map(const Op& op, Mask active);
  void check_uniform(const Op& op, Mask active) const;
  void leave_path(const Op& op, Mask active);

  // In rendezvous.cpp.
  void complete_collective(const Path& waiter);
  Mask lanes_waiting_with(const Path& waiter) const;
  void release(Mask lanes);
  void arrive_at_barrier();

  std::array<std::byte*, 4> banks_ = {};
  Path current_;       // With no lanes if there is none.
  u32 stop_rank_ = 0;  // Where the current path would reach or pass another.
  Mask live_ = 0;
  u32 turn_left_ = 0;
  u32 parked_count_ = 0;
  bool others_runnable_ = false;
  u32 others_waited_ = 0;
  Mask favoured_ = 0;
  void (*blend_)(void* to, const void* from, Mask lanes, bool wide);
  std::array<Path, kLanes> parked_;
  std::array<RowUnit, 2 * warp_rows::kCount> rows_;
};

}  // namespace softgpu
