// How well a kernel can freeze, going by which instructions and loops it reaches.
#pragma once

#include <string>

#include "ptx-inject/analysis/threads/waits.h"
#include "ptx-inject/rewrite.h"

namespace hkc::ptx {

struct Verdict {
  Freeze freeze = Freeze::inflight;
  std::string reason;

  // Takes a step down, unless it is already as low.
  void limit(Freeze to, std::string why);
};

// The best that `program` allows, short of finding safepoints and waits.
Verdict judge(const Module& module, const Program& program);
// The best that `wait` allows, unless all threads can stop wherever they are.
Verdict judge_wait(Wait wait);

// Whether the module's target has independent thread scheduling and scoped loads (sm_70 and later).
bool targets_volta(const Module& module);

}  // namespace hkc::ptx
