#pragma once

#include <chrono>

namespace hkc::cuda {

using Clock = std::chrono::steady_clock;

}  // namespace hkc::cuda
