#include <algorithm>

#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

void align_variables(Program& program, const Alignments& alignments) {
  for (const auto& [name, alignment] : alignments) {
    const bool is_dynamic = is_dynamic_shared(*program.find_variable(name));
    const auto raise = [&](Variable& variable) {
      // All extern arrays are the same memory.
      if (variable.name == name || (is_dynamic && is_dynamic_shared(variable)))
        variable.align = std::max(variable.alignment(), alignment);
    };
    std::ranges::for_each(program.kernel.head.variables, raise);
    for (auto& entry : program.variables) raise(entry.second);
  }
}

}  // namespace hkc::ptx
