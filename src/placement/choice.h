// Which of this machine's GPUs take the places of a job's. This makes no driver call.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/device_summary.h"

namespace hkc::placement {

// A GPU that the job may use.
struct Candidate {
  int number = 0;  // For messages.
  std::string uuid;
  std::string name;
  int sm = 0;
};

// As a process sees it that has just made a context there.
struct Memory {
  uint64_t free = 0;
  uint64_t total = 0;

  // The context of whoever looks takes about half of this.
  bool is_idle() const { return total - free <= 1 << 30; }
};

enum class Moving {
  if_missing,  // A job leaves a GPU only if it is not among the candidates.
  to_idle,     // It also leaves one that is full. A job with one GPU also leaves a busy one for an idle one.
};

struct Rules {
  Moving moving = Moving::to_idle;
  uint64_t margin = 0;  // Must be free beyond the job's need, on a GPU that others use.
};

// Looking at a GPU takes time, and some of its memory, so each is looked at only when that is needed.
using Look = std::function<Result<Memory>(const Candidate&)>;

// Item i takes the place of `saved[i]`. If only memory is lacking, the error's os_error is ENOMEM.
Result<std::vector<Candidate>> choose(const std::vector<image::Gpu>& saved,
                                      const std::vector<Candidate>& candidates, const Rules& rules,
                                      const Look& look);

}  // namespace hkc::placement
