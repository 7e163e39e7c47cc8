// What a suspended job needs in order to go on.
#pragma once

#include <vector>

#include "src/image/device_summary.h"

namespace hkc::control {

struct Needs {
  std::vector<image::DeviceSummary> processes;  // Those that are suspended.

  void fields(auto& io) { io(processes); }
};

}  // namespace hkc::control
