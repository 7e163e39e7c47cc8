#include "src/cuda/kernels/kernel.h"

#include <algorithm>

#include "ptx-inject/abi.h"

namespace hkc::cuda {

void Kernel::finish_preparing(std::optional<LoadedVariants> variants, Error reason) {
  variants_ = std::move(variants);
  reason_ = std::move(reason);
  if (variants_) history_ = LaunchHistory(variants_->layout.plan);
  limits_epoch_ = 0;
  state_ = State::prepared;
}

uint64_t Kernel::most_resident(const GpuLimits& gpu, const Shape& shape) const {
  const uint64_t threads = shape.cta_threads();
  const uint64_t shared = uint64_t{variants_->static_shared_bytes} + shape.shared_bytes;
  const uint64_t each = std::min({uint64_t{gpu.ctas}, gpu.threads / threads,
                                  gpu.registers / std::max<uint64_t>(variants_->registers * threads, 1),
                                  gpu.shared_bytes / std::max<uint64_t>(shared, 1)});
  return std::min(shape.ctas(), gpu.multiprocessors * std::max<uint64_t>(each, 1));
}

uint64_t Kernel::pool_bytes(const GpuLimits& gpu, const Shape& shape) const {
  if (freeze() != ptx::Freeze::inflight) return 0;
  const ptx::Variants& layout = variants_->layout;
  const uint64_t slot = layout.slot_fixed_bytes + shape.cta_threads() * layout.slot_bytes_per_thread +
                        shape.shared_bytes + ptx::abi::kSlotAlignment;
  return most_resident(gpu, shape) * slot;
}

void Kernel::set_limits(const LaunchLimits& limits, uint64_t epoch) {
  limits_ = limits;
  limits_epoch_ = epoch;
}

}  // namespace hkc::cuda
