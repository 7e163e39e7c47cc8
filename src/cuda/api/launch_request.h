// The arguments of a launch, whichever entry point they came through.
#pragma once

#include <span>

#include "src/cuda/api/launch_attributes.h"
#include "src/cuda/kernels/arguments.h"
#include "src/cuda/kernels/shape.h"
#include "src/driver/driver.h"

namespace hkc::cuda {

struct LaunchRequest {
  CUfunction function = nullptr;
  Shape shape;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  std::optional<LaunchAttributes> attributes;  // None if the launch can't be made again as it is.

  static LaunchRequest of(const driver::Call& call);

  bool is_plain() const { return attributes && attributes->empty(); }

  // A cuLaunchKernel that does the same in `target`, for a plain request.
  driver::Call as_call(CUstream target) const;

  // False if the kernel's arguments are not as the driver wants them, which it is then left to say.
  bool copy_arguments(std::span<const ptx::Parameter> layout, KernelArguments& copy) const;
};

}  // namespace hkc::cuda
