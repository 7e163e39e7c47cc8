// The hooks on NVRTC and nvJitLink, which src/jit watches.
#pragma once

#include "src/jit/compilers.h"

namespace hkc::hijack {

// Null unless a function of this name is watched.
jit::Watcher watcher_of(const char* name);

}  // namespace hkc::hijack
