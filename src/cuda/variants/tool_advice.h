// What to do about a cubin of unknown origin, in the words of the tools that this process uses.
#pragma once

#include <string>

namespace hkc::cuda {

// Empty if it uses none that we know.
std::string advice_for_loaded_tools();

}  // namespace hkc::cuda
