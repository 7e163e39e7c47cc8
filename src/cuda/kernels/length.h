// Whether a launch may run for long, judged by the kernel's earlier launches. A wrong "short" makes a
// checkpoint wait for that launch. A wrong "long" only costs a gate, and delays the work behind it a little.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ptx-inject/rewrite.h"

namespace hkc::cuda {

inline constexpr std::chrono::milliseconds kShortLaunch{20};
inline constexpr std::chrono::seconds kLongLaunch{1};

class LengthEstimate {
 public:
  // All that is known of a launch before it runs.
  struct Inputs {
    uint64_t threads = 0;
    std::span<const std::byte> arguments;  // Its parameter block.
    bool follows_write = false;  // The host has written to the device since the kernel's last launch.
  };

  LengthEstimate() = default;
  explicit LengthEstimate(const ptx::FreezePlan& plan);

  bool may_be_long(const Inputs& launch) const;
  // These two are for a launch that was not judged short.
  void was_short(const Inputs& launch);
  void was_long();
  // A launch that was judged short seems to have taken long.
  void was_wrong();

 private:
  // A word of the parameters that loops depend on. It may be a loop's end, its start or its step, and an
  // integer or part of a floating-point number, so only values near those of short launches are trusted.
  struct Bound {
    uint32_t offset = 0;
    uint32_t size = 0;
    int64_t least = INT32_MAX;
    int64_t most = INT32_MIN;

    int64_t read(std::span<const std::byte> arguments) const;
    bool trusts(std::span<const std::byte> arguments) const;
  };

  std::vector<Bound> bounds_;
  bool loops_on_memory_ = false;
  uint64_t most_threads_ = 0;
  unsigned usual_proofs_ = 0;
  unsigned proofs_wanted_ = 0;
  unsigned proofs_wanted_after_write_ = 0;
};

}  // namespace hkc::cuda
