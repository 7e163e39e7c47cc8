// Kernels whose PTX is known, but not the options that it was assembled with.
#pragma once

#include <string>

#include "ptx-inject/variants.h"
#include "src/base/error.h"

namespace hkc::ptx {

struct Module;

// An error unless the kernel does the same under any of them. Two kinds could change what it does: --fmad and
// -O decide whether products are fused into sums, and a cache mode whether a plain load sees another CTA's
// store.
Status check_options_do_not_matter(const Module& module, const std::string& kernel,
                                   const RewriteOptions& options);

}  // namespace hkc::ptx
