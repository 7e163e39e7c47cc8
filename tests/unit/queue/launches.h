// Launches of kernels that exist only as records.
#pragma once

#include "src/cuda/queue/pacing.h"

namespace hkc::cuda {

enum class KernelKind { without_loops, with_loop, that_only_drains };

inline std::unique_ptr<Launch> launch_of(KernelKind kind) {
  LoadedVariants variants;
  variants.layout.plan.loops = kind != KernelKind::without_loops;
  variants.layout.plan.freeze =
      kind == KernelKind::that_only_drains ? ptx::Freeze::drain : ptx::Freeze::inflight;
  if (kind != KernelKind::that_only_drains) variants.resume = reinterpret_cast<CUfunction>(1);
  auto kernel = std::make_shared<Kernel>("kernel");
  kernel->finish_preparing(std::move(variants), {});
  return std::make_unique<Launch>(kernel, Shape{{4, 1, 1}, {32, 1, 1}}, KernelArguments({}, {}), false);
}

inline std::unique_ptr<Launch> long_launch() { return launch_of(KernelKind::with_loop); }
inline std::unique_ptr<Launch> short_launch() { return launch_of(KernelKind::without_loops); }

}  // namespace hkc::cuda
