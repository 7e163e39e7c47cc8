// Getting kernels ready to launch. The context must be current, and the functions that take it return with
// the gate open.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Whether launches in `context` may be variants now.
bool may_use_variants(const DeviceLock& lock, Context& context);

// Work that no hook sees could run behind a frozen kernel, or ahead of held work. So if the program is linked
// to such a call, every kernel runs as the original from here on. May return with the gate closed.
void check_for_unknown_imports(DeviceLock& lock);

// Builds the kernel's variants, unless that has been tried, or can't safely be done now.
void prepare(DeviceLock& lock, Context& context, const Module& module, Kernel& kernel);

// Under HKC_COMPILE=eager or CUDA_MODULE_LOADING=EAGER, does so for the kernels of every new module.
void prepare_all_if_eager(DeviceLock& lock, Context& context);

// Brings Kernel::limits() up to date. If they can't be read they allow nothing.
void refresh_limits(DeviceLock& lock, Context& context, const Module& module, Kernel& kernel);

}  // namespace hkc::cuda
