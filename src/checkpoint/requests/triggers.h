// What asks for a checkpoint from a signal handler, or as if it did: the signals, and a file history that is
// nearly full.
#pragma once

#include <optional>
#include <vector>

#include "src/checkpoint/requests/channel.h"
#include "src/checkpoint/requests/request.h"

namespace hkc::checkpoint {

// At most one in a process.
class Triggers {
 public:
  // Each of them wakes `channel`.
  explicit Triggers(const Channel& channel);

  // Claims the signals that the settings name now, and gives back any others.
  void claim();
  // Changes the calling thread's mask.
  void unblock() const;

  // All the signals since the last call, as one request.
  std::optional<Request> take();
  bool pending() const;
  bool exit_is_pending() const;
  // After a request that has not ended the process. If the exit signal was part of it, the program gets that.
  void give_back_exit_signal();
  void forget_exit_signal();
  // Forgets a checkpoint signal that came before `time`.
  void drop_before(std::chrono::steady_clock::time_point time);

  // Whether the file history is waiting for a checkpoint, since the last call of the second.
  bool history_is_full() const;
  void forget_full_history();

 private:
  std::vector<int> claimed_;
};

}  // namespace hkc::checkpoint
