#include "src/cuda/registry/markers.h"

#include "src/cuda/queue/pacing.h"

namespace hkc::cuda {

bool Markers::is_due(uint64_t seq) const {
  constexpr uint64_t kLaunchesPerMarker = 256;
  return seq - marked_seq_ >= kLaunchesPerMarker || unmarked_time_ >= kMostQueuedTime / 4;
}

void Markers::note_marking(uint64_t seq) {
  marked_seq_ = seq;
  unmarked_time_ = {};
}

// Two threads may have recorded in either order, and a later marker must answer for the earlier ones.
void Markers::add(const Marker& marker) {
  if (list_.empty() || list_.back().position.ops <= marker.position.ops) {
    list_.push_back(marker);
  } else {
    context_.add_spare_event(marker.event);
  }
}

void Markers::drop_first(size_t count) {
  for (; count > 0; --count) {
    context_.add_spare_event(list_.front().event);
    list_.pop_front();
  }
}

void Markers::drop_through(Position position) {
  while (!readers_.any() && !list_.empty() && list_.front().position.ops <= position.ops &&
         list_.front().position.seq <= position.seq) {
    drop_first(1);
  }
}

}  // namespace hkc::cuda
