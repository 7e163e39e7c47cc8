// The one reader of cubins. It does without libelf for two reasons: libhkc must not load that library into
// the program, and a cubin that is handed to the driver comes with no size.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/error.h"

namespace hkc::ptx {

bool is_elf(std::string_view bytes);
// Reads only the ELF header. An error if this is not code for a GPU.
Result<unsigned> cubin_sm(std::string_view cubin);
// The SM of the PTX that it was assembled from, which is the one that __CUDA_ARCH__ named; 0 if it doesn't
// say.
unsigned cubin_source_sm(std::string_view cubin);
// The name of a __managed__ variable, if it has any. fail()s if it is damaged.
std::optional<std::string> cubin_managed_variable(std::string_view cubin);
// The mangled names of the kernels that it defines.
Result<std::vector<std::string>> cubin_kernels(std::string_view cubin);

}  // namespace hkc::ptx
