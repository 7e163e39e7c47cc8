// The PTX that cubins were made from, kept under each cubin's hash. Tools cache their cubins, so the run that
// loads one need not be the run that made it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"

namespace hkc::cache {

class KeptPtx {
 public:
  // `cache_dir` is HKC_CACHE. What can't be written there lasts only as long as this process.
  explicit KeptPtx(const std::string& cache_dir);

  // These two fail() if `cubin` is not one. It may reach past the cubin's end.
  bool has(std::string_view cubin) const;
  // `texts` has the PTX of each object. `options` are ptxas's, for all of them, if they are known.
  void keep(std::string_view cubin, const std::vector<std::string_view>& texts,
            const std::optional<std::string>& options) const;

  // As ptx::capture_image(), and a cubin comes with the PTX that has been kept for it.
  Result<ptx::CodeImage> capture(const void* image) const;
  Result<ptx::CodeImage> capture(std::string_view bytes) const;
  // Adds that to `image`, which was read from `bytes`.
  void complete(ptx::CodeImage& image, std::string_view bytes) const;

 private:
  void add_kept(ptx::CodeImage& image, std::string_view bytes) const;

  std::string folder_;
};

}  // namespace hkc::cache
