// Named fault points, so that tests can make each step of a checkpoint or restart fail. HKC_FAULT arms one.
#pragma once

#include <string_view>

#include "src/base/error.h"

namespace hkc {

// True under HKC_FAULT=<point>:error. Under <point>:kill the calling process dies of SIGKILL.
bool fault_at(std::string_view point) noexcept;

// The same, as an error that names the point.
Status fault_point(std::string_view point);

}  // namespace hkc
