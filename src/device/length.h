// Whether a launch may run for long, judged by the kernel's earlier launches. A wrong "short" only makes a
// checkpoint wait for that launch, and a wrong "long" only costs a gate and delays the work behind it a
// little.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ptx-inject/rewrite.h"

namespace hkc::device {

inline constexpr std::chrono::milliseconds kShortLaunch{20};
inline constexpr std::chrono::seconds kLongLaunch{1};

class LengthEstimate {
 public:
  LengthEstimate() = default;
  explicit LengthEstimate(const ptx::Plan& plan);

  // `arguments` is the launch's parameter block.
  bool may_be_long(uint64_t threads, std::span<const std::byte> arguments) const;
  void was_short(uint64_t threads, std::span<const std::byte> arguments);
  // A launch that was judged short took long.
  void was_wrong();

 private:
  // A word of the parameters that loops depend on.
  struct Bound {
    uint32_t offset = 0;
    uint32_t size = 0;
    uint32_t largest = 0;  // In a short launch.
    uint32_t read(std::span<const std::byte> arguments) const;
  };

  std::vector<Bound> bounds_;
  uint64_t most_threads_ = 0;
  unsigned proofs_wanted_ = 0;
};

}  // namespace hkc::device
