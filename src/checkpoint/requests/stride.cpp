#include "src/checkpoint/requests/stride.h"

#include <algorithm>

namespace hkc::checkpoint {

bool Stride::is_reached(const JobShape& shape, Duration age) {
  constexpr Duration kShortestQuiet = std::chrono::seconds(5);
  constexpr Duration kLongestQuiet = std::chrono::minutes(1);
  constexpr Duration kLongestWait = std::chrono::minutes(10);
  const size_t known = seen_.size();
  seen_.insert(shape.traits.begin(), shape.traits.end());
  const bool has_new_traits = seen_.size() > known;
  const bool has_grown = shape.memory_bytes > memory_bytes_ + memory_bytes_ / 4;
  if (has_grown) memory_bytes_ = shape.memory_bytes;
  if (has_new_traits || has_grown) last_change_ = age;
  if (has_new_traits && !awaited_) awaited_ = true, awaited_since_ = age;
  const Duration quiet = std::clamp(last_change_ - awaited_since_, kShortestQuiet, kLongestQuiet);
  if (!awaited_ || (age - last_change_ < quiet && age - awaited_since_ < kLongestWait)) return false;
  awaited_ = false;
  return true;
}

}  // namespace hkc::checkpoint
