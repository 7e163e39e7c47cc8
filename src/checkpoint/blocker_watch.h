// Warns of what would refuse a checkpoint when it appears, not when the checkpoint is needed.
#pragma once

#include <chrono>
#include <set>
#include <string>

#include "src/checkpoint/sequence.h"

namespace hkc::checkpoint {

class BlockerWatch {
 public:
  // Warns once of each blocker that two looks in a row have seen: a short-lived child or connection is no
  // news. Returns how long to wait before the next look, so that looking costs the app little.
  std::chrono::nanoseconds look(const Sequence& sequence);

  // A refusal has named this one already.
  void already_told(const Error& blocker);

 private:
  std::set<std::string> seen_last_time_;
  std::set<std::string> told_;
};

}  // namespace hkc::checkpoint
