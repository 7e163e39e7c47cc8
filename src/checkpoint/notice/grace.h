// HKC_GRACE: when to take checkpoints, so that the last one fits between a notice and the kill.
//
// A full image takes a time for each byte. A delta takes a fixed time, to read all memory, and the same time
// for each byte that has changed. Earlier checkpoints show both times, and how fast the program changes its
// memory. The last one gets less than half of the notice, since it may have to wait for one that is under
// way.
//
// This reads no clock. Times are in seconds.
#pragma once

#include <optional>

namespace hkc::checkpoint {

class Grace {
 public:
  struct Checkpoint {
    double began = 0;
    double seconds = 0;
    double bytes = 0;    // Of content.
    double changed = 0;  // The part of that which was written.
    bool is_delta = false;
  };

  struct Plan {
    std::optional<double> due;
    bool wants_deltas = false;
    std::optional<double> too_long;  // What the last checkpoint would take, if no plan can make it fit.
  };

  // At the start or at a restart, which may be on a slower machine.
  void start(double now);
  void measured(const Checkpoint& checkpoint);
  // `growth` is the bytes that the job has gained since its last checkpoint.
  Plan plan(double grace, double growth) const;
  // Whether a full image that has been under way for so long will leave the last checkpoint too little time.
  bool is_in_the_way(double grace, double elapsed) const;

 private:
  double started_ = 0;
  std::optional<Checkpoint> last_;
  double seconds_per_byte_ = 0;
  double seconds_for_all_ = 0;
  double fixed_seconds_ = 0;
  std::optional<double> bytes_per_second_;  // That the program changes.
  double watched_for_ = 0;                  // The time over which that was seen.
};

}  // namespace hkc::checkpoint
