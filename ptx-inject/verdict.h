// Decides how well a kernel can freeze, and why it can do no better.
//
// A kernel starts out as Freeze::inflight, and each finding may take it a step down. The first finding that
// takes it as low as it ends up is the reason that users see. "Fallbacks" in docs/reference/freezing.md lists
// them all.
//
// Nothing here changes the kernel. Where the answer depends on a pass, such as whether inlining would lead to
// a safepoint, the pass is tried on a copy. The Decision then tells the pipeline to do the same.
#pragma once

#include <string>

#include "ptx-inject/analysis/threads/waits.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/variants.h"

namespace hkc::ptx {

struct Verdict {
  Freeze freeze = Freeze::inflight;
  std::string reason;

  // Takes a step down, unless it is already as low.
  void limit(Freeze to, std::string why);
};

// What can be told of a kernel as it was written.
struct Survey {
  Verdict best;  // Going by its instructions and the options, and leaving `wait` aside.
  Wait wait;
};

// Also fills in what `plan` says about loops. fail()s if the kernel can have no variants.
Survey survey_kernel(const Module& module, const Program& program, const RewriteOptions& options,
                     FreezePlan& plan);

// Whether ptxas was free to fuse the original's products with sums.
bool may_contract(const Module& module, const RewriteOptions& options);

// The arguments of the passes.
struct Decision {
  Traits inlined = 0;
  std::vector<FusedProduct> sunk;
  Alignments alignments;
  Safepoints safepoints;  // Names blocks and registers as they are once the three above are applied.
  Gate run_gate = Gate::all_may_decline;
  Gate resume_gate = Gate::all_may_decline;
  WorkIndex work_index = WorkIndex::by_position;
};

// Also completes `variants.plan`, and says on which grid the resume variant runs.
Decision decide(const Program& program, const Survey& survey, const RewriteOptions& options,
                Variants& variants);

}  // namespace hkc::ptx
