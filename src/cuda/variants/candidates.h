// The variants that are tried for one kernel. The kernel's context must be current.
#pragma once

#include <map>
#include <string>

#include "ptx-inject/choice.h"
#include "src/cuda/kernels/kernel.h"
#include "src/cuda/variants/compile.h"

namespace hkc::cuda {

// These two fail().
int attribute(CUfunction function, CUfunction_attribute which);
ptx::Footprint footprint_of(CUfunction function);

// Those that lose stay loaded, since unloading waits for running kernels. So their footprints are kept in
// HKC_CACHE, and a later run loads only the winner. The machine code is in the driver's own cache.
class Candidates {
 public:
  explicit Candidates(const Compiler& compiler) : compiler_(compiler) {}

  // These two fail().
  ptx::Footprints measure(const ptx::Variants& variants);
  LoadedVariants take(ptx::Variants variants);

 private:
  LoadedVariants load(const ptx::Variants& variants);

  const Compiler& compiler_;
  std::map<std::string, CUmodule> modules_;  // By their PTX.
};

}  // namespace hkc::cuda
