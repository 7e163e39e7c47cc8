// Follows the plans of a Grace for this job: it has the clock, the job's size and the warning.
#pragma once

#include <chrono>
#include <cstdint>

#include "src/checkpoint/notice/grace.h"
#include "src/checkpoint/participant.h"

namespace hkc::checkpoint {

// Without HKC_GRACE it wants nothing.
class GraceKeeper {
 public:
  using Clock = std::chrono::steady_clock;

  // At the start, and at each restart.
  void start();
  // Call it now and then, so that it sees the job grow.
  void look();
  void saved(const Draft& draft, const image::Totals& totals);
  // After a request, which may have been refused.
  void tried();

  Clock::time_point due() const;
  bool wants_deltas() const { return plan().wants_deltas; }
  // Whether this checkpoint should be dropped, for that of a notice.
  bool is_in_the_way(const Draft& draft) const;

 private:
  Grace::Plan plan() const;

  Grace grace_;
  uint64_t size_when_saved_ = 0;
  uint64_t growth_ = 0;
  Clock::time_point next_look_;
  Clock::time_point not_before_;
  bool has_warned_ = false;
};

}  // namespace hkc::checkpoint
