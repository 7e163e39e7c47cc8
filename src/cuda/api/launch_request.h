// The arguments of a launch, whichever entry point they came through.
#pragma once

#include <span>

#include "src/cuda/queue/work.h"

namespace hkc::cuda {

struct LaunchRequest {
  CUfunction function = nullptr;
  Shape shape;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  bool is_plain = false;  // Neither cooperative nor with attributes.

  static LaunchRequest of(const driver::Call& call);

  // A cuLaunchKernel that does the same in `target`, for a plain request.
  driver::Call as_call(CUstream target) const;

  // Copies the kernel's arguments to their offsets in `block`. False if they are not as the driver wants
  // them, which it is then left to say.
  bool copy_arguments(std::span<const ptx::Parameter> layout, std::byte* block) const;
  // The same, into the storage of `work`, whose call is as_call() and then no longer needs the app's memory.
  bool copy_arguments(std::span<const ptx::Parameter> layout, OpaqueWork& work) const;
};

}  // namespace hkc::cuda
