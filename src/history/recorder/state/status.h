// What a thread may read of the recorder without taking a turn (session.h).
#pragma once

#include <atomic>
#include <cstdint>

namespace hkc::history {

struct RecorderStatus {
  std::atomic<bool> recording{false};
  // Rises whenever the recorder forgets what it knew about files: at each epoch, after a fork, and so on.
  std::atomic<uint32_t> generation{1};
  // How much more the program may write before the recorder looks at the disk's free room again.
  std::atomic<int64_t> bytes_to_next_look{0};
  // Until this time of day, changes wait for a checkpoint, since the history is about to reach its limit.
  std::atomic<int64_t> wait_until{0};
};

inline constinit RecorderStatus recorder_status;

}  // namespace hkc::history
