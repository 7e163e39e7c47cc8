#pragma once

#include <utility>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"
#include "src/driver/driver.h"

namespace hkc::cuda {

using JitOptions = std::vector<std::pair<CUjit_option, uintptr_t>>;

// What a module was made from. It never changes, so it is read without the lock.
struct Code {
  Result<ptx::CodeImage> image = error("it was loaded in a way that hkc does not see");
  JitOptions jit_options;
};

}  // namespace hkc::cuda
