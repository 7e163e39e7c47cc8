#include "src/cuda/kernels/length.h"

#include <algorithm>
#include <cstring>

namespace hkc::cuda {
namespace {

// How far past its short launches a kernel is still trusted: in threads, and in the range of each bound.
constexpr int64_t kMargin = 4;
// In the bits of a float this is a quarter of its value, and in the upper word of a double a factor of four.
constexpr int64_t kWidestMargin = 1 << 21;
constexpr unsigned kProofs = 3;
// Its arguments then say little about a launch.
constexpr unsigned kProofsIfOnMemory = 8;
constexpr unsigned kMostProofs = 1 << 16;
// Without a loop, this many threads take a GPU some milliseconds.
constexpr uint64_t kShortWithoutLoops = uint64_t{1} << 28;

}  // namespace

LengthEstimate::LengthEstimate(const ptx::FreezePlan& plan)
    : loops_on_memory_(plan.loops && plan.loops_on_memory),
      most_threads_(plan.loops ? 0 : kShortWithoutLoops),
      usual_proofs_(loops_on_memory_ ? kProofsIfOnMemory : kProofs),
      proofs_wanted_(plan.loops ? usual_proofs_ : 0),
      proofs_wanted_after_write_(loops_on_memory_ ? usual_proofs_ : 0) {
  for (const uint32_t index : plan.loop_parameters) {
    const ptx::Parameter& parameter = plan.parameters.at(index);
    for (uint32_t at = 0; at < parameter.size; at += 4) {
      bounds_.push_back({parameter.offset + at, std::min(parameter.size - at, 4U)});
    }
  }
}

int64_t LengthEstimate::Bound::read(std::span<const std::byte> arguments) const {
  int32_t value = 0;
  if (size == sizeof value) {
    std::memcpy(&value, &arguments[offset], sizeof value);
  } else {
    std::memcpy(&value, &arguments[offset], size);
  }
  return value;
}

bool LengthEstimate::Bound::trusts(std::span<const std::byte> arguments) const {
  const int64_t value = read(arguments);
  const int64_t margin = std::min(kMargin * (most - least), kWidestMargin);
  return value >= least - margin && value <= most + margin;
}

bool LengthEstimate::may_be_long(const Inputs& launch) const {
  return proofs_wanted_ > 0 || (launch.follows_write && proofs_wanted_after_write_ > 0) ||
         launch.threads > kMargin * most_threads_ ||
         !std::ranges::all_of(bounds_, [&](const Bound& bound) { return bound.trusts(launch.arguments); });
}

void LengthEstimate::was_short(const Inputs& launch) {
  if (proofs_wanted_ > 0) --proofs_wanted_;
  if (launch.follows_write && proofs_wanted_after_write_ > 0) --proofs_wanted_after_write_;
  most_threads_ = std::max(most_threads_, launch.threads);
  for (Bound& bound : bounds_) {
    bound.least = std::min(bound.least, bound.read(launch.arguments));
    bound.most = std::max(bound.most, bound.read(launch.arguments));
  }
}

// What made it long may still be in memory.
void LengthEstimate::was_long() {
  if (loops_on_memory_) proofs_wanted_ = proofs_wanted_after_write_ = usual_proofs_;
}

void LengthEstimate::was_wrong() {
  proofs_wanted_ = usual_proofs_ = std::min(2 * usual_proofs_, kMostProofs);
  was_long();
  most_threads_ = 0;
  for (Bound& bound : bounds_) bound = {bound.offset, bound.size};
}

}  // namespace hkc::cuda
