#include "softgpu/engine/trap.h"

#include "src/base/format.h"

namespace softgpu {

std::string spelled(const Dim3& d) { return fmt::format("({},{},{})", d.x, d.y, d.z); }

std::string Trap::message() const {
  return fmt::format("{} (kernel {}, CTA {}, thread {}, PTX line {})", what, hkc::demangle(kernel),
                     spelled(cta), spelled(thread), line);
}

}  // namespace softgpu
