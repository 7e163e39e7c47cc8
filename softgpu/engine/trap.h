// What has ended a launch early.
#pragma once

#include <cstdint>
#include <string>

#include "softgpu/engine/dim3.h"

namespace softgpu {

// "(1,2,3)".
std::string spelled(const Dim3& d);

struct Trap {
  enum class Kind {
    kIllegalAddress,
    kMisalignedAddress,
    kDivergence,          // At a .uni or aligned instruction, or a member mask that is not honoured.
    kDeadlock,            // Every live thread of a CTA waits.
    kUnsupported,         // An instruction, modifier or symbol that the engine does not know.
    kIllegalInstruction,  // A bad operand value: a barrier number, a branch index, a function pointer.
    kStackOverflow,
    kAssert,  // `what` is the text that CUDA prints.
    kTrapInstruction,
  };

  Kind kind = Kind::kTrapInstruction;
  std::string what;
  std::string kernel;
  Dim3 cta;
  Dim3 thread;
  uint32_t line = 0;  // In the PTX.

  // All of the above, on one line.
  std::string message() const;
};

}  // namespace softgpu
