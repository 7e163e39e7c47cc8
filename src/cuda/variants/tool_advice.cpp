#include "src/cuda/variants/tool_advice.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <vector>

#include "src/base/settings/settings.h"

namespace hkc::cuda {
namespace {

struct Tool {
  std::string_view in_path;  // Of one of its libraries.
  std::string_view advice;
};

constexpr auto kTools = std::to_array<Tool>({
    {"/libtriton.so",
     "for Triton, empty its cache (TRITON_CACHE_DIR or ~/.triton/cache, and TORCHINDUCTOR_CACHE_DIR)"},
    {"/cupy/", "for CuPy, empty its cache (CUPY_CACHE_DIR or ~/.cupy/kernel_cache)"},
    {"/numba_cuda/",
     "for numba, empty its cache (NUMBA_CACHE_DIR or __pycache__) and link only .cu files to the kernel"},
    {"/pycuda/", "for pycuda, empty its cache (PYCUDA_CACHE_DIR or ~/.cache/pycuda)"},
});

std::vector<std::string> paths_of_loaded_objects() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* object, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace

std::string advice_for_loaded_tools() {
  const std::vector<std::string> paths = paths_of_loaded_objects();
  std::string advice;
  for (const Tool& tool : kTools) {
    const auto is_its = [&](const std::string& path) { return path.find(tool.in_path) != std::string::npos; };
    if (std::ranges::any_of(paths, is_its))
      advice += fmt::format("{}{}", advice.empty() ? "" : "; ", tool.advice);
  }
  if (advice.empty()) return advice;
  return fmt::format("have it compiled again under hkc{}: {}",
                     settings().cache_dir.empty() ? ", with HKC_CACHE on" : "", advice);
}

}  // namespace hkc::cuda
