// Works out how each kernel in a file would freeze.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "tools/hkc-ptx/request.h"

namespace hkc::ptx::tool {

struct KernelReport {
  std::string name;
  unsigned sm = 0;
  Freeze freeze = Freeze::drain;  // Never Freeze::original.
  std::string reason;
  std::optional<bool> loops;  // Not known without PTX.
  bool is_partial = false;    // As in FreezePlan.

  auto operator<=>(const KernelReport&) const = default;
};

struct Survey {
  std::vector<KernelReport> kernels;  // In the file's order, with no repeats.
  std::vector<Error> errors;          // For code that could not be read.
  size_t unlisted = 0;                // Fatbins with only link-time IR, whose kernels we can't name.
};

Survey survey(const Request& request);

}  // namespace hkc::ptx::tool
