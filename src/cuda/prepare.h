// Getting kernels ready to launch, under the lock. The context must be current. Each function returns with
// the gate open.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda {

// Whether launches in `context` may be variants now.
bool may_rewrite(const Context& context);

// Work that no hook sees could run behind a frozen kernel, or ahead of held work. So if the program is linked
// to such a call, every kernel runs as the original from here on. May return with the gate closed.
void heed_unknown_imports(Section& section);

// Builds the kernel's variants, unless that has been tried, or can't safely be done now.
void prepare(Section& section, Context& context, const Module& module, Kernel& kernel);

// Under HKC_COMPILE=eager or CUDA_MODULE_LOADING=EAGER, does so for the kernels of every new module.
void prepare_all_if_eager(Section& section, Context& context);

// Brings Kernel::limits up to date. If they can't be read they allow nothing.
void refresh_limits(Section& section, Context& context, const Module& module, Kernel& kernel);

}  // namespace hkc::cuda
