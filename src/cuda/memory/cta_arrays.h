// What is left of a frozen launch, and the arrays through which host and kernel tell each other of it.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "src/cuda/memory/slot_pool.h"

namespace hkc::cuda {

// The CTAs of a launch that have not finished.
struct Remainder {
  std::vector<uint32_t> ctas;  // Linear ids in the original grid, those with a slot first.
  std::vector<Slot> slots;
  uint32_t must_start = 0;  // As in abi::WorkList.
};

// One buffer with Mailbox::declined, and the WorkList's ctas, slots and started (ptx-inject/abi.h).
class CtaArrays {
 public:
  // No GPU has so many CTAs resident.
  static constexpr uint64_t kMostSaved = 1 << 16;

  static uint64_t bytes_for(uint64_t ctas) { return 5 * ctas + 9 * std::min(ctas, kMostSaved); }

  CtaArrays() = default;
  // `ctas` is a multiple of 8.
  CtaArrays(std::shared_ptr<const Pinned> buffer, uint64_t ctas) : buffer_(std::move(buffer)), ctas_(ctas) {}

  // The largest launch that they have room for.
  uint64_t ctas() const { return ctas_; }

  Pinned declined() const { return buffer_->part(0, ctas_); }
  Pinned list() const { return buffer_->part(ctas_, 4 * ctas_); }
  Pinned slots() const { return buffer_->part(5 * ctas_, 8 * most_saved()); }
  Pinned started() const { return buffer_->part(5 * ctas_ + 8 * most_saved(), most_saved()); }

 private:
  uint64_t most_saved() const { return std::min(ctas_, kMostSaved); }

  std::shared_ptr<const Pinned> buffer_;
  uint64_t ctas_ = 0;
};

}  // namespace hkc::cuda
