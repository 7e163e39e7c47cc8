// A request for a checkpoint, whoever has made it.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace hkc::checkpoint {

struct Request {
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  bool exit = false;    // Once the image is safe.
  bool urgent = false;  // The process is about to be killed.
  bool prefers_delta = false;
  // These two are for one try by an MPI rank, and do not survive a merge.
  bool is_unblocked = false;  // The rank has just looked for blockers, and found none.
  bool is_patient = false;    // If it meets an obstacle all the same, all ranks try again.

  uint64_t elapsed_us() const {
    return std::chrono::ceil<std::chrono::microseconds>(std::chrono::steady_clock::now() - time).count();
  }
};

// Requests that are due together share one checkpoint.
inline void merge(std::optional<Request>& into, const std::optional<Request>& other) {
  if (!other) return;
  const Request first = into.value_or(*other);
  into = {std::min(first.time, other->time), first.exit || other->exit, first.urgent || other->urgent,
          first.prefers_delta || other->prefers_delta};
}

}  // namespace hkc::checkpoint
