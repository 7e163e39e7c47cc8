// How the lanes of a warp wait for each other: at collectives, and before the warp arrives at a CTA barrier.

#include <algorithm>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/run/warp.h"

namespace softgpu {
namespace {

using Wait = Path::Wait;

template <class... Args>
[[noreturn]] void fault_at(const Path& path, Trap::Kind kind, fmt::format_string<Args...> text,
                           Args&&... args) {
  throw Fault{kind, fmt::format(text, std::forward<Args>(args)...), first_lane(path.lanes), path.op->line};
}

Mask lanes_equal_to(const u32* cells, u32 value) {
  u32 differences = 0;
  for (u32 lane = 0; lane < kLanes; ++lane) differences |= cells[lane] ^ value;
  if (differences == 0) return kAllLanes;
  Mask equal = 0;
  for (u32 lane = 0; lane < kLanes; ++lane) equal |= Mask{cells[lane] == value} << lane;
  return equal;
}

u32 uniform_operand(const Warp& warp, const Path& path, Row operand) {
  const u32* cells = warp.row<u32>(operand);
  const u32 value = cells[first_lane(path.lanes)];
  if (operand.bank != Row::Bank::kConstants && (path.lanes & ~lanes_equal_to(cells, value)) != 0) {
    fault_at(path, Trap::Kind::kDivergence, "the threads of a warp give a barrier different operands");
  }
  return value;
}

// The warp must be using the path's frame.
Arrival arrival_of(const Warp& warp, const Path& path) {
  const Op& op = *path.op;
  Arrival arrival{.barrier = uniform_operand(warp, path, op.in[0]), .op = &op};
  if (arrival.barrier >= kBarriers) {
    fault_at(path, Trap::Kind::kIllegalInstruction, "there is no barrier {}", arrival.barrier);
  }
  if (op.in[1]) {
    arrival.threads = uniform_operand(warp, path, op.in[1]);
    if (arrival.threads == 0 || arrival.threads % kLanes != 0) {
      fault_at(path, Trap::Kind::kIllegalInstruction,
               "a barrier's thread count, {}, is not a number of warps", arrival.threads);
    }
  }
  if (op.in[2]) arrival.predicates = warp.truth(op.in[2]) & path.lanes;
  return arrival;
}

void check_same_barrier(const Path& path, const Arrival& ours, const Arrival& theirs) {
  const auto our_form = ours.op->detail<BarrierForm>();
  const auto their_form = theirs.op->detail<BarrierForm>();
  if (ours.op != theirs.op && (our_form.aligned || their_form.aligned)) {
    fault_at(path, Trap::Kind::kDivergence,
             "divergence at an aligned barrier: part of the warp waits at line {}", theirs.op->line);
  }
  if (ours.barrier != theirs.barrier) {
    fault_at(path, Trap::Kind::kDeadlock,
             "deadlock: a warp is split between barrier {} and barrier {} at line {}", ours.barrier,
             theirs.barrier, theirs.op->line);
  }
  if (ours.threads != theirs.threads || our_form.action != their_form.action) {
    fault_at(path, Trap::Kind::kDivergence, "part of the warp uses barrier {} in another way at line {}",
             ours.barrier, theirs.op->line);
  }
}

}  // namespace

void Warp::wait(Wait reason) {
  Path waiter = current_;
  waiter.wait = reason;
  if (reason == Wait::kBarrier) grid.counters.barriers += std::popcount(waiter.lanes);
  park(waiter);
  if (reason != Wait::kBarrier) complete_collective(waiter);
}

void Warp::exit(Mask lanes) {
  copies.land_all(lanes);
  stack.abandon(frame(), lanes);
  live_ &= ~lanes;
  if (parked_count_ == 0) return;
  // These lanes may be all that a collective was waiting for. Completing one reorders the parked paths.
  for (const Path& path : std::vector(parked().begin(), parked().end())) {
    if (path.wait == Wait::kCollective || path.wait == Wait::kAlignedCollective) complete_collective(path);
  }
}

// Lanes may meet at different instructions of the same kind, unless it is an aligned one.
Mask Warp::lanes_waiting_with(const Path& waiter) const {
  Mask lanes = 0;
  for (const Path& path : parked()) {
    const bool same_kind = waiter.wait == Wait::kCollective && path.op->inner == waiter.op->inner &&
                           path.op->detail_bits == waiter.op->detail_bits;
    if (path.wait == waiter.wait && (path.op == waiter.op || same_kind)) lanes |= path.lanes;
  }
  return lanes;
}

void Warp::complete_collective(const Path& waiter) {
  const Op& op = *waiter.op;
  const Mask waiting = lanes_waiting_with(waiter);
  if (waiter.wait == Wait::kAlignedCollective) {
    if (waiting != live_) return;
    if (live_ != kAllLanes) {
      fault_at(waiter, Trap::Kind::kDivergence,
               "an aligned collective needs a whole warp, not lanes {:#010x}", live_);
    }
    op.inner(*this, op, kAllLanes, nullptr);
    release(kAllLanes);
    return;
  }

  const u32* masks = row<u32>(warp_rows::at(warp_rows::kMemberMask));
  Mask done = 0;
  for (Mask pending = waiter.lanes & waiting; pending != 0;) {
    const Mask named = masks[first_lane(pending)];
    const Mask arrived = waiting & lanes_equal_to(masks, named);
    if (const Mask outsiders = arrived & ~named) {
      throw Fault{Trap::Kind::kDivergence,
                  fmt::format("the thread is not in its own member mask {:#010x}", named),
                  first_lane(outsiders), op.line};
    }
    pending &= ~arrived;
    if (arrived != (named & live_)) continue;
    op.inner(*this, op, arrived, nullptr);
    done |= arrived;
  }
  release(done);
}

void Warp::release(Mask lanes) {
  for (u32 i = 0; i < parked_count_ && lanes != 0;) {
    const Path path = parked_[i];
    if ((path.lanes & lanes) == 0) {
      ++i;
      continue;
    }
    parked_[i].lanes &= ~lanes;
    if (parked_[i].lanes == 0) parked_[i] = parked_[--parked_count_];
    park(path.continued(path.op + 1, path.lanes & lanes));
    lanes &= ~path.lanes;
  }
}

// No lane can run. A barrier needs every live lane, so one that waits at a collective will wait for ever.
void Warp::arrive_at_barrier() {
  for (const Path& path : parked()) {
    if (path.wait == Wait::kBarrier) continue;
    const auto other = std::ranges::find_if(parked(), [&](const Path& p) { return p.op != path.op; });
    const u32 line = (other == parked().end() ? path : *other).op->line;
    if (path.wait == Wait::kAlignedCollective) {
      fault_at(path, Trap::Kind::kDivergence,
               "divergence at an aligned collective: part of the warp waits at line {}", line);
    }
    fault_at(path, Trap::Kind::kDivergence,
             "member mask {:#010x} is not honoured: part of the warp waits at line {}",
             cell(warp_rows::at(warp_rows::kMemberMask), first_lane(path.lanes)), line);
  }
  Arrival all;
  for (const Path& path : parked()) {
    use_frame(*path.frame);
    const Arrival part = arrival_of(*this, path);
    if (!all.op) all = part;
    check_same_barrier(path, part, all);
    all.predicates |= part.predicates;
  }
  cta.arrive(*this, all);
}

void Warp::pass_barrier(u32 result) {
  for (const Path& path : parked()) {
    if (!path.op->out[0]) continue;
    use_frame(*path.frame);
    u32* cells = row<u32>(path.op->out[0]);
    for_lanes(path.lanes, [&](u32 lane) { cells[lane] = result; });
  }
  release(live_);
}

void Warp::report_deadlock() const {
  fault_at(parked_[0], Trap::Kind::kDeadlock, "deadlock: every thread of the CTA waits at a barrier");
}

}  // namespace softgpu
