#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

std::vector<Routine> clone_variants(Routine kernel, Variants& variants) {
  kernel.head.linkage = Linkage::visible;
  kernel.head.name = variants.run = variants.plan.kernel + "_hkc_run";
  std::vector<Routine> entries;
  entries.push_back(std::move(kernel));
  // A kernel that drains leaves nothing to resume.
  if (variants.plan.freeze != Freeze::drain) {
    entries.push_back(entries.front());
    entries.back().head.name = variants.resume = variants.plan.kernel + "_hkc_resume";
  }
  return entries;
}

}  // namespace hkc::ptx
