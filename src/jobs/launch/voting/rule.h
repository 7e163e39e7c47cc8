// What --vote and --vote-every ask for.
#pragma once

namespace hkc::jobs {

struct VoteRule {
  unsigned majority = 2;  // More than half of `runs`.
  unsigned runs = 3;      // The most of one stretch.
  unsigned every = 1;     // One stretch in so many is voted on.
};

}  // namespace hkc::jobs
