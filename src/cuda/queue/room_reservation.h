// Keeps kernels that may spin off the GPU, from a stop until the frozen launches have their places back.
// freeze/room.h says why.
#pragma once

#include <algorithm>
#include <optional>

#include "src/cuda/kernels/clock.h"

namespace hkc::cuda {

class RoomReservation {
 public:
  enum class Frozen { not_yet_resumed, resumed, finished };

  bool is_active() const { return active_; }
  void begin() {
    active_ = true;
    until_.reset();
  }

  // For as long as it is active and the context runs.
  void update(Frozen launches, Clock::time_point now) {
    if (!until_) until_ = now + kLongest;
    if (launches == Frozen::resumed) until_ = std::min(*until_, now + kTimeToStart);
    active_ = launches != Frozen::finished && now < *until_;
  }

 private:
  // The driver does not tell when a launch has started. In a stream that was at rest it takes microseconds.
  static constexpr std::chrono::milliseconds kTimeToStart{100};
  // A stream that is not back by then may itself be waiting for the work that is kept out.
  static constexpr std::chrono::seconds kLongest{2};

  bool active_ = false;
  std::optional<Clock::time_point> until_;
};

}  // namespace hkc::cuda
