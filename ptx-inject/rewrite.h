// The rewriter: a kernel's PTX goes in, and the PTX of its two variants comes out. The run variant is
// launched in the original's place, and can stop and save itself. The resume variant goes on from there.
// abi.h says how the host launches and stops them, and docs/reference/freezing.md what users see.
//
// The work is divided like this, and each part uses only those below it:
//
//   choice.h     Compiles the variants, and settles for lesser ones if they are too heavy.
//   rewrite.h    Falls back to the original kernel if anything below fails.
//   pipeline.h   Lists the passes, in order.
//   verdict.h    Decides how well the kernel can freeze, and what the passes are to do.
//   passes/      Change the code.
//   analysis/    Answers questions about it: control flow, values, threads, and where safepoints go.
//   ir/          Holds it, as basic blocks.
//   parse/       Reads and prints PTX.
//
// fatbin/, elf/ and link/ find a kernel's PTX in the first place. Nothing here keeps state between calls.
#pragma once

#include <set>
#include <string>

#include "ptx-inject/variants.h"
#include "src/base/error.h"

namespace hkc::ptx {

struct Module;

// An error means that `kernel` is not in the module. Any other trouble is a fallback, with its reason.
Result<FreezePlan> plan_kernel(const Module& module, const std::string& kernel,
                               const RewriteOptions& options);
Result<Variants> rewrite_kernel(const Module& module, const std::string& kernel,
                                const RewriteOptions& options);

// The variants of many kernels as one module, in pieces that can be written out one after another.
class ModuleRewriter {
 public:
  ModuleRewriter(const Module& module, const RewriteOptions& options) : module_(module), options_(options) {}

  std::string header() const;
  // Empty for a kernel that has no variants. fail()s if it is not in the module.
  std::string variants_of(const std::string& kernel);

 private:
  const Module& module_;
  RewriteOptions options_;
  size_t count_ = 0;
  std::set<std::string> declared_;  // Variables and system calls, which kernels may share.
};

}  // namespace hkc::ptx
