#pragma once

#include "softgpu/engine/code.h"

namespace hkc::ptx {
struct Function;
}

namespace softgpu {

class Program;

// Throws a Fault that names the first instruction which the engine cannot run.
Code decode(Program& program, const hkc::ptx::Function& function);

}  // namespace softgpu
