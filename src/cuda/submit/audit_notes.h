// Tells `hkc audit` of each launch, under the name that the GPU runs. These need audit::active().
#pragma once

#include "src/audit/journal.h"
#include "src/cuda/registry/context.h"

namespace hkc::cuda {

// For a kernel that has variants.
void tell_audit(const Context& context, const Kernel& kernel, LaunchForm form);
// `kernel` is null if we don't know it.
void tell_audit_of_opaque(const Context& context, const Kernel* kernel);

}  // namespace hkc::cuda
