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
// An error if one of those is in none of `texts`, which then are not all of its PTX.
Status check_ptx_has_kernels(std::string_view cubin, const std::vector<std::string_view>& texts);

// The rest fail() if it is damaged.

// `bytes` up to where the cubin's headers say that it ends.
std::string_view whole_cubin(std::string_view bytes);
std::optional<std::string_view> cubin_section(std::string_view cubin, std::string_view name);
// What ptxas has noted of its command line: one string for each object that has such a note.
std::vector<std::string> cubin_assembler_options(std::string_view cubin);
// Whether they put the same code and data on the GPU.
bool cubins_run_alike(std::string_view one, std::string_view other);

}  // namespace hkc::ptx
