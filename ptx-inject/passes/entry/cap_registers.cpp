#include <algorithm>

#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

void cap_registers(Routine& kernel, unsigned most) {
  if (most == 0) return;
  for (Directive& directive : kernel.head.directives) {
    if (directive.name != "maxnreg" || directive.values.empty()) continue;
    directive.values[0] = std::min<uint64_t>(directive.values[0], most);
    return;
  }
  kernel.head.directives.push_back({.name = "maxnreg", .values = {most}});
}

}  // namespace hkc::ptx
