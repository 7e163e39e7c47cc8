// Which of an image's PTX stands for the code that a device runs. link/program.h goes on to parse it.
#pragma once

#include <string>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"
#include "ptx-inject/fatbin/options.h"

namespace hkc::ptx {

enum class Choice {
  // The PTX behind the code that the driver picks: the cubin's own source, or else what it would JIT-compile.
  // PTX for another target took other __CUDA_ARCH__ branches, so it is an error if only that is there.
  as_driver,
  // The same under CUDA_FORCE_PTX_JIT=1, which makes the driver pass over cubins.
  as_driver_forced_to_jit,
  // For a device that runs only PTX: the newest that fits, or else that inside a cubin. Unknown ptxas options
  // are passed over.
  newest_ptx,
};

struct Source {
  std::string_view text;
  Target target;
  AssemblerOptions options;
  std::shared_ptr<const std::string> storage;  // Holds the text.
};

// The entry that the driver runs on a device of this SM, or null.
const Entry* driver_pick(const std::vector<Entry>& entries, unsigned sm);

// One source, or one for each linked object. An error's advice says what would help.
Result<std::vector<Source>> select_ptx(const CodeImage& image, unsigned sm,
                                       Choice choice = Choice::as_driver);

}  // namespace hkc::ptx
