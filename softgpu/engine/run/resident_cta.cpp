#include "softgpu/engine/run/resident_cta.h"

#include "softgpu/engine/fault.h"

namespace softgpu {

using Action = BarrierForm::Action;

ResidentCta::ResidentCta(Grid& grid, u32 multiprocessor)
    : Cta(multiprocessor, grid.shared_bytes), grid_(grid) {
  for (u32 index = 0; index * kLanes < grid.config.block.volume(); ++index) {
    warps_.push_back(std::make_unique<Warp>(grid, *this, index));
  }
}

void ResidentCta::start(u64 index) {
  position_ = grid_.config.grid.position(index);
  grid_.random.poison(shared_.data(), shared_.size());
  barriers_ = {};
  live_ = runnable_ = kAllLanes >> (kLanes - warps_.size());
}

Warp& ResidentCta::pick_warp() {
  u32 candidates = runnable_;
  const u32 from = grid_.random.below(warps_.size());
  if (candidates >> from != 0) candidates = candidates >> from << from;
  return *warps_[first_lane(candidates)];
}

void ResidentCta::arrive(Warp& warp, const Arrival& arrival) {
  Barrier& barrier = barriers_[arrival.barrier];
  if (barrier.arrivals++ == 0) barrier.first = arrival;
  check_agreement(barrier, warp, arrival);
  barrier.arrived |= 1U << warp.index;
  barrier.threads_true += std::popcount(arrival.predicates);
  barrier.threads_false += std::popcount(warp.live() & ~arrival.predicates);
  if (arrival.op->detail<BarrierForm>().action == Action::kArrive) {
    warp.pass_barrier(0);
  } else {
    barrier.waiting |= 1U << warp.index;
    runnable_ &= ~(1U << warp.index);
  }
  release_if_complete(barrier);
}

void ResidentCta::check_agreement(const Barrier& barrier, const Warp& warp, const Arrival& arrival) const {
  const Arrival& first = barrier.first;
  const auto ours = arrival.op->detail<BarrierForm>();
  const auto theirs = first.op->detail<BarrierForm>();
  const auto whole_if_none = [&](u32 threads) { return threads != 0 ? threads : warps_.size() * kLanes; };
  const char* clash = nullptr;
  if (whole_if_none(arrival.threads) != whole_if_none(first.threads)) {
    clash = "with another thread count";
  } else if ((ours.reduces() || theirs.reduces()) && ours.action != theirs.action) {
    clash = "with another reduction";
  } else if (arrival.threads == 0 && first.threads == 0 && (ours.aligned || theirs.aligned) &&
             arrival.op != first.op) {
    // Warps that name a thread count may meet at different instructions, as producers and consumers do.
    clash = "but an aligned barrier needs the whole CTA at one instruction";
  }
  if (!clash) return;
  throw Fault{
      Trap::Kind::kDivergence,
      fmt::format("other warps wait at barrier {} at line {}, {}", arrival.barrier, first.op->line, clash),
      first_lane(warp.live()), arrival.op->line};
}

void ResidentCta::release_if_complete(Barrier& barrier) {
  if (barrier.arrivals == 0) return;
  // Exited warps count as arrived only where the whole CTA is expected.
  const u32 named = barrier.first.threads / kLanes;
  const bool whole_cta = named == 0 || named == warps_.size();
  if (whole_cta ? (live_ & ~barrier.arrived) != 0 : barrier.arrivals < named) return;

  u32 result = barrier.threads_true;
  const Action action = barrier.first.op->detail<BarrierForm>().action;
  if (action == Action::kOr) result = barrier.threads_true != 0 ? ~0U : 0;
  if (action == Action::kAnd) result = barrier.threads_false == 0 ? ~0U : 0;
  for_lanes(barrier.waiting, [&](u32 index) { warps_[index]->pass_barrier(result); });
  runnable_ |= barrier.waiting;
  barrier = {};
}

void ResidentCta::leave(const Warp& warp) {
  live_ &= ~(1U << warp.index);
  runnable_ &= live_;
  for (Barrier& barrier : barriers_) release_if_complete(barrier);
}

}  // namespace softgpu
