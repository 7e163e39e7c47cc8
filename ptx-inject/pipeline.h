// The order of the passes. passes/passes.h says what each of them does.
#pragma once

#include <string>

#include "ptx-inject/parse/ast.h"
#include "ptx-inject/variants.h"

namespace hkc::ptx {

// Adds the variants of `kernel` to `output`, and describes them in `variants`. With no `output` it stops once
// the plan is certain. `suffix` keeps their helpers apart from those of other kernels in `output`.
//
// If it fail()s, `output` is unchanged and `variants.plan` holds what was learnt until then.
void run_passes(const Module& module, const Function& kernel, const RewriteOptions& options,
                const std::string& suffix, Variants& variants, Module* output);

}  // namespace hkc::ptx
