// The kernels that a stream has launched as opaque work since it was last idle, to name a long one.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "src/cuda/kernels/kernel.h"

namespace hkc::cuda {

class OpaqueKernels {
 public:
  // The first few.
  const std::vector<std::shared_ptr<Kernel>>& kernels() const { return kernels_; }
  Clock::time_point since() const { return since_; }
  // Whether their launches have taken at least `each`, on average.
  bool have_taken(Clock::duration each) const {
    return launches_ > 0 && Clock::now() - since_ >= launches_ * each;
  }

  void add(const std::shared_ptr<Kernel>& kernel) {
    if (launches_++ == 0) since_ = Clock::now();
    if (kernels_.size() < kMostNamed && std::ranges::find(kernels_, kernel) == kernels_.end())
      kernels_.push_back(kernel);
  }
  void clear() {
    kernels_.clear();
    launches_ = 0;
  }

 private:
  static constexpr size_t kMostNamed = 4;

  std::vector<std::shared_ptr<Kernel>> kernels_;
  int64_t launches_ = 0;
  Clock::time_point since_;
};

}  // namespace hkc::cuda
