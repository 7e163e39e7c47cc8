// Named fault points, so that tests can make each step of a checkpoint fail. Ordinary code uses
// src/base/fault.h, which reads the settings first.
#pragma once

#include <string_view>

namespace hkc::sys {

// Takes the value of HKC_FAULT, which must stay where it is until the next call.
void arm_fault(const char* setting);

// True under HKC_FAULT=<point>:error. Under <point>:kill the calling process dies of SIGKILL.
bool fault_at(std::string_view point);

}  // namespace hkc::sys
