// What a suspended job needs in order to go on.
#pragma once

#include <vector>

#include "src/image/device_summary.h"

namespace hkc::control {

struct Needs {
  std::vector<image::DeviceSummary> processes;  // Those that are suspended.
  bool lacks_image = false;                     // It could be saved, and has not been since it was suspended.

  void fields(auto& io) { io(processes, lacks_image); }
};

}  // namespace hkc::control
