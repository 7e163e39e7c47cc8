// Which variants of a kernel to use. Only a compiler can tell what they cost, so the caller supplies one.
#pragma once

#include <functional>

#include "ptx-inject/rewrite.h"

namespace hkc::ptx {

// Of a kernel's two variants. `resume` is zero if there is none.
struct Footprints {
  Footprint run;
  Footprint resume;
};

// Compiles `Variants::ptx` as a whole program, or fail()s.
using Measure = std::function<Footprints(const Variants&)>;

// The most registers with which as many warps fit on a multiprocessor as with `registers`.
unsigned register_cap(unsigned registers, unsigned multiprocessor_threads);

// The best freeze, up to `options.best`, whose variants compile and are not much heavier than `original`.
// If that is less than the rewriter offers, FreezePlan::reason says why. `options.max_registers` is the
// original's register_cap(). fail()s if `kernel` is not in the module.
Variants choose_variants(const Module& module, const std::string& kernel, RewriteOptions options,
                         Footprint original, const Measure& measure);

}  // namespace hkc::ptx
