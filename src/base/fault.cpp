#include "src/base/fault.h"

#include "src/base/settings/settings.h"
#include "src/sys/fault.h"

namespace hkc {

bool fault_at(std::string_view point) noexcept {
  settings();  // Reading them arms the fault.
  return sys::fault_at(point);
}

Status fault_point(std::string_view point) {
  if (!fault_at(point)) return {};
  return error("fault injected at {}", point).advise("unset HKC_FAULT");
}

}  // namespace hkc
