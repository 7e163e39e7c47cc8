#include "src/device/length.h"

#include <algorithm>
#include <cstring>

namespace hkc::device {
namespace {

// How far past its short launches a kernel is still trusted, in threads and in each bound.
constexpr uint64_t kMargin = 4;
constexpr unsigned kProofsAtFirst = 3;
// Its arguments then say little about a launch.
constexpr unsigned kProofsIfOnMemory = 8;
constexpr unsigned kProofsAfterMistake = 64;
// Without a loop, this many threads take a GPU some milliseconds.
constexpr uint64_t kShortWithoutLoops = uint64_t{1} << 28;

}  // namespace

LengthEstimate::LengthEstimate(const ptx::Plan& plan)
    : most_threads_(plan.loops ? 0 : kShortWithoutLoops),
      proofs_wanted_(!plan.loops            ? 0
                     : plan.loops_on_memory ? kProofsIfOnMemory
                                            : kProofsAtFirst) {
  for (const uint32_t index : plan.loop_parameters) {
    const ptx::Parameter& parameter = plan.parameters.at(index);
    for (uint32_t at = 0; at < parameter.size; at += 4) {
      bounds_.push_back({parameter.offset + at, std::min(parameter.size - at, 4U)});
    }
  }
}

uint32_t LengthEstimate::Bound::read(std::span<const std::byte> arguments) const {
  uint32_t value = 0;
  if (size == sizeof value) {
    std::memcpy(&value, &arguments[offset], sizeof value);
  } else {
    std::memcpy(&value, &arguments[offset], size);
  }
  return value;
}

bool LengthEstimate::may_be_long(uint64_t threads, std::span<const std::byte> arguments) const {
  return proofs_wanted_ > 0 || threads > kMargin * most_threads_ ||
         std::any_of(bounds_.begin(), bounds_.end(),
                     [&](const Bound& bound) { return bound.read(arguments) > kMargin * bound.largest; });
}

void LengthEstimate::was_short(uint64_t threads, std::span<const std::byte> arguments) {
  if (proofs_wanted_ > 0) --proofs_wanted_;
  most_threads_ = std::max(most_threads_, threads);
  for (Bound& bound : bounds_) bound.largest = std::max(bound.largest, bound.read(arguments));
}

void LengthEstimate::was_wrong() {
  proofs_wanted_ = kProofsAfterMistake;
  most_threads_ = 0;
  for (Bound& bound : bounds_) bound.largest = 0;
}

}  // namespace hkc::device
