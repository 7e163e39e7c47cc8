#include "softgpu/engine/run/scheduler.h"

#include <cfenv>
#include <limits>
#include <numeric>

namespace softgpu {
namespace {

// In warp instructions. Long turns are fast; a short one now and then splits neighbouring instructions.
constexpr u32 kLongestTurn = 512;
constexpr u32 kLongestShortTurn = 16;
constexpr u32 kShortTurnOdds = 4;
constexpr u32 kMostTurnsInARow = 32;  // For one CTA, whose registers are then in the cache.

// The owner's thread may have inherited flush-to-zero or a rounding mode from the app.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

Scheduler::Scheduler(const Kernel& kernel, LaunchConfig config)
    : grid_(kernel, std::move(config)),
      room_(grid_.config.cooperative ? grid_.config.grid.volume() : grid_.config.resident_ctas) {
  if (grid_.config.shuffles_ctas) choose_order();
}

void Scheduler::choose_order() {
  const u64 total = grid_.config.grid.volume();
  next_cta_ = grid_.random.next() % total;
  do {
    stride_ = grid_.random.next() % total;
  } while (std::gcd(stride_, total) != 1);
}

LaunchState Scheduler::step(u64 budget) {
  if (state_ != LaunchState::kRunning) return state_;
  grid_.forget_regions_if_stale();
  const DefaultFloatEnvironment environment;
  try {
    run(grid_.counters.instructions +
        std::min(budget, std::numeric_limits<u64>::max() - grid_.counters.instructions));
  } catch (const Fault& fault) {
    record(fault);
  }
  return state_;
}

bool Scheduler::flip_register(u64 lane, u64 bit) {
  if (state_ != LaunchState::kRunning || warp_ == nullptr || warp_->current().lanes == 0) return false;
  const Path& path = warp_->current();
  const auto* row = std::ranges::find(path.op->in, Row::Bank::kFrame, &Row::bank);
  if (row == path.op->in.end()) return false;
  Mask lanes = path.lanes;
  for (u64 skipped = lane % count_lanes(lanes); skipped != 0; --skipped) lanes &= lanes - 1;
  const u32 chosen = first_lane(lanes);
  warp_->set_cell(*row, chosen, warp_->cell(*row, chosen) ^ u64{1} << bit % (row->wide ? 64 : 32));
  return true;
}

void Scheduler::run(u64 end) {
  while (grid_.counters.instructions < end) {
    admit_ctas();
    if (!warp_) begin_turn();
    if (warp_->run(end)) end_turn();
    if (resident_.empty()) {
      state_ = LaunchState::kFinished;
      return;
    }
  }
}

bool Scheduler::may_start_cta(size_t others) const {
  return others < room_ && grid_.counters.ctas_started < grid_.config.grid.volume();
}

void Scheduler::start(ResidentCta& cta) {
  cta.start(next_cta_);
  next_cta_ = (next_cta_ + stride_) % grid_.config.grid.volume();
  ++grid_.counters.ctas_started;
}

void Scheduler::admit_ctas() {
  while (may_start_cta(resident_.size())) {
    resident_.push_back(
        std::make_unique<ResidentCta>(grid_, resident_.size() % grid_.config.multiprocessors));
    start(*resident_.back());
  }
}

void Scheduler::begin_turn() {
  if (turns_left_to_cta_ == 0) {
    cta_ = grid_.random.below(resident_.size());
    turns_left_to_cta_ = 1 + grid_.random.below(kMostTurnsInARow);
  }
  --turns_left_to_cta_;
  warp_ = &resident_[cta_]->pick_warp();
  warp_->begin_turn(
      1 + grid_.random.below(grid_.random.below(kShortTurnOdds) == 0 ? kLongestShortTurn : kLongestTurn));
}

void Scheduler::end_turn() {
  ResidentCta& cta = *resident_[cta_];
  if (cta.deadlocked()) {
    warp_ = &cta.waiting_warp();
    warp_->report_deadlock();
  }
  warp_ = nullptr;
  if (!cta.finished()) return;
  ++grid_.counters.ctas_finished;
  turns_left_to_cta_ = 0;
  if (may_start_cta(resident_.size() - 1)) {
    start(cta);
  } else {
    resident_.erase(resident_.begin() + cta_);
  }
}

void Scheduler::record(const Fault& fault) {
  state_ = LaunchState::kTrapped;
  trap_ = {.kind = fault.kind,
           .what = fault.what,
           .kernel = grid_.kernel.name,
           .cta = warp_->cta.position(),
           .thread = warp_->thread(fault.lane),
           .line = fault.line};
}

}  // namespace softgpu
