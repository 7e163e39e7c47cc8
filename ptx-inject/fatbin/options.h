// The options with which ptxas assembled a piece of PTX. They are kept beside it in the fatbin.
#pragma once

#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::ptx {

struct AssemblerOptions {
  bool fmad = true;
  // Cache operators ("ca", "cg", "wt", ...) for accesses that name none, then for all; empty if not given.
  std::string load_cache;
  std::string store_cache;
  std::string forced_load_cache;
  std::string forced_store_cache;
  unsigned max_registers = 0;  // 0: no cap.
  unsigned optimisation = 3;
  bool debug = false;  // -g, under which ptxas does not optimise.
  bool line_info = false;
  bool relocatable = false;
  bool known = true;  // If not, the rest are only the defaults. See unknown_options.h.

  bool operator==(const AssemblerOptions&) const = default;
};

enum class UnknownOptions { refuse, skip };

// Passes over options that only steer ptxas's messages, or its speed, or that change no result.
Result<AssemblerOptions> parse_options(std::string_view text,
                                       UnknownOptions unknown = UnknownOptions::refuse);

// An error if the driver's JIT, which assembles the variants, has no way to ask for these options.
Status check_jit_can_apply(const AssemblerOptions& options);

}  // namespace hkc::ptx
