// How a trap travels from the instruction that causes it to Launch::step.
#pragma once

#include <string>
#include <utility>

#include "softgpu/engine/trap.h"
#include "src/base/format.h"

namespace softgpu {

struct Fault {
  Trap::Kind kind;
  std::string what;
  uint32_t lane = 0;
  uint32_t line = 0;  // 0: that of the instruction that is running.
};

template <class... Args>
[[noreturn, gnu::cold]] void fault(Trap::Kind kind, uint32_t lane, fmt::format_string<Args...> text,
                                   Args&&... args) {
  throw Fault{kind, fmt::format(text, std::forward<Args>(args)...), lane};
}

}  // namespace softgpu
