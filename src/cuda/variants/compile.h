// From a variant's PTX to a loaded module, by the driver's JIT.
#pragma once

#include <string>

#include "ptx-inject/fatbin/options.h"
#include "ptx-inject/fatbin/target.h"
#include "src/cuda/kernels/code.h"

namespace hkc::cuda {

// The options that the module's machine code was made with: the fatbin's, then the app's JIT options.
// fail()s if the JIT can't repeat them.
ptx::AssemblerOptions effective_options(ptx::AssemblerOptions options, const Code& code);

// How to compile variants of PTX for `target`, on a GPU of this `sm`.
struct Compiler {
  ptx::AssemblerOptions options;
  ptx::Target target;
  int sm = 0;

  // Equal for equal machine code from equal PTX.
  std::string identity() const;
  // Compiles `ptx` as a whole program, and loads it into the current context. fail()s with the JIT's message.
  CUmodule load(const std::string& ptx) const;
};

}  // namespace hkc::cuda
