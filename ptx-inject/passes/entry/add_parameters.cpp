#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

void add_parameters(const Module& module, Routine& kernel, Variants& variants) {
  std::vector<Variable>& parameters = kernel.head.parameters;
  parameters.push_back({.name = kControlParameter, .space = Space::param, .type = Type::u64});
  parameters.push_back({.name = kSeqParameter, .space = Space::param, .type = Type::u32});
  const std::vector<Parameter> layout = lay_out_parameters(kernel.head);
  variants.control = layout[layout.size() - 2];
  variants.seq = layout.back();

  const bool takes_large =
      targets_volta(module) && std::pair(module.version_major, module.version_minor) >= std::pair(8U, 1U);
  const uint32_t limit = takes_large ? 32764 : 4096;
  if (variants.seq.offset + variants.seq.size > limit)
    fail(error("its parameters leave no room for two more within the limit of {} bytes", limit));
}

}  // namespace hkc::ptx
