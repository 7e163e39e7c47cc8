// How long a request is tried again while it meets an obstacle.
#pragma once

#include <chrono>
#include <optional>

#include "src/base/error.h"
#include "src/checkpoint/requests/request.h"

namespace hkc::checkpoint {

class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  // A lone program is soon told of an obstacle that only it can remove. In a job of several processes, any
  // may go with the process that has it, and so may the first, whose process can be gone already. Before a
  // preemption, all are worth waiting for.
  bool may_pass(const Request& request, const Error& obstacle, bool has_family);

  // Nothing once HKC_PATIENCE has run out. The exit signal gets all of it, even if it joins a request late.
  std::optional<Clock::time_point> next_try(const Request& request);

 private:
  Clock::time_point since_ = Clock::now();
  bool is_urgent_ = false;
  bool is_first_ = true;
};

}  // namespace hkc::checkpoint
