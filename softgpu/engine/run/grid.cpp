#include "softgpu/engine/run/grid.h"

#include <algorithm>
#include <cfenv>
#include <limits>
#include <numeric>

#include "softgpu/engine/fault.h"
#include "softgpu/engine/program.h"
#include "softgpu/engine/run/cta.h"

namespace softgpu {
namespace {

// In warp instructions. Long turns are fast; a short one now and then splits neighbouring instructions.
constexpr u32 kLongestTurn = 512;
constexpr u32 kLongestShortTurn = 16;
constexpr u32 kShortTurnOdds = 4;
constexpr u32 kMostTurnsInARow = 32;  // For one CTA, whose registers are then in the cache.

constexpr u32 kOriginAlignment = 1024;
constexpr u32 kOriginChoices = 32;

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

Grid::Grid(const Kernel& launched, LaunchConfig launch_config)
    : kernel(launched),
      program(*launched.program),
      config(std::move(launch_config)),
      random(config.seed),
      clock(config.clock),
      room_(config.cooperative ? config.grid.volume() : config.resident_ctas) {
  choose_addresses();
  if (config.shuffles_ctas) choose_order();
}

Grid::~Grid() = default;

void Grid::choose_addresses() {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    const u64 slot = u64{random.below(1U << 28)} * windows_.size() + static_cast<u64>(space);
    windows_[static_cast<size_t>(space)] = kFirstWindowAddress + slot * kWindowBytes;
  }
  windows_[static_cast<size_t>(Space::kConstant)] = program.constant_bank();
  shared_origin = kOriginAlignment * (1 + random.below(kOriginChoices));
  local_origin = kOriginAlignment * (1 + random.below(kOriginChoices));

  const SharedLayout& layout = program.shared_layout(kernel.function);
  shared_bytes = layout.dynamic_offset + config.dynamic_shared_bytes;
  shared_addresses.resize(program.shared_variable_count());
  for (const auto& [number, offset] : layout.offsets) shared_addresses[number] = shared_origin + offset;
}

void Grid::choose_order() {
  const u64 total = config.grid.volume();
  next_cta_ = random.next() % total;
  do {
    stride_ = random.next() % total;
  } while (std::gcd(stride_, total) != 1);
}

Space Grid::space_of(u64 generic) const {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic - window(space) < kWindowBytes) return space;
  }
  return Space::kGlobal;
}

const Region* Grid::find_region(u64 address) {
  for (const Region& region : regions_) {
    if (address - region.base < region.size) return &region;
  }
  const std::optional<Region> found = program.host().find(address);
  if (!found) return nullptr;
  return &(regions_[oldest_region_++ % regions_.size()] = *found);
}

Launch::State Grid::step(u64 budget) {
  if (state_ != Launch::State::kRunning) return state_;
  if (const u64 epoch = program.host().epoch(); std::exchange(epoch_, epoch) != epoch) forget_regions();
  const DefaultFloatEnvironment environment;
  try {
    run(counters.instructions + std::min(budget, std::numeric_limits<u64>::max() - counters.instructions));
  } catch (const Fault& fault) {
    record(fault);
  }
  return state_;
}

void Grid::run(u64 end) {
  while (counters.instructions < end) {
    admit_ctas();
    if (!warp_) begin_turn();
    if (warp_->run(end)) end_turn();
    if (resident_.empty()) {
      state_ = Launch::State::kFinished;
      return;
    }
  }
}

bool Grid::may_start_cta(size_t others) const {
  return others < room_ && counters.ctas_started < config.grid.volume();
}

void Grid::start(Cta& cta) {
  cta.start(next_cta_);
  next_cta_ = (next_cta_ + stride_) % config.grid.volume();
  ++counters.ctas_started;
}

void Grid::admit_ctas() {
  while (may_start_cta(resident_.size())) {
    resident_.push_back(std::make_unique<Cta>(*this, resident_.size() % config.multiprocessors));
    start(*resident_.back());
  }
}

void Grid::begin_turn() {
  if (turns_left_to_cta_ == 0) {
    cta_ = random.below(resident_.size());
    turns_left_to_cta_ = 1 + random.below(kMostTurnsInARow);
  }
  --turns_left_to_cta_;
  warp_ = &resident_[cta_]->pick_warp();
  warp_->begin_turn(1 + random.below(random.below(kShortTurnOdds) == 0 ? kLongestShortTurn : kLongestTurn));
}

void Grid::end_turn() {
  Cta& cta = *resident_[cta_];
  if (cta.deadlocked()) {
    warp_ = &cta.waiting_warp();
    warp_->report_deadlock();
  }
  warp_ = nullptr;
  if (!cta.finished()) return;
  ++counters.ctas_finished;
  turns_left_to_cta_ = 0;
  if (may_start_cta(resident_.size() - 1)) {
    start(cta);
  } else {
    resident_.erase(resident_.begin() + cta_);
  }
}

void Grid::record(const Fault& fault) {
  state_ = Launch::State::kTrapped;
  trap_ = {.kind = fault.kind,
           .what = fault.what,
           .kernel = kernel.name,
           .cta = warp_->cta.position(),
           .thread = warp_->thread(fault.lane),
           .line = fault.line};
}

}  // namespace softgpu
