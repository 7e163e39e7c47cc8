// Special registers. Every launch has clusters of one CTA.
#pragma once

#include <string_view>

#include "softgpu/engine/decode/builder.h"

namespace softgpu {

// No row if the engine does not know the register.
Row read_special(Builder& b, std::string_view name);

}  // namespace softgpu
