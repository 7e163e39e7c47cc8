// `hkc suspend` and `hkc resume`, on the checkpoint thread.
//
// Each process with a checkpoint thread suspends its own device, and knows only its own state. The root
// passes every request on to its members. A suspension is for all of them or for none. A resume may succeed
// for only some, and then the next is for the rest. A process that first uses CUDA while its root is
// suspended waits.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>

#include "src/checkpoint/device/participant.h"
#include "src/checkpoint/requests/api_requests.h"
#include "src/checkpoint/requests/channel.h"

namespace hkc::checkpoint {

class Suspender {
 public:
  // Waits until the program allows a checkpoint, and then runs the step.
  using AtSafeMoment = std::function<Status(const std::function<Status()>& step)>;

  // Whether a checkpoint would be taken now, and leave the job as it is.
  using CanBeSaved = std::function<bool()>;

  Suspender(Channel& channel, DeviceParticipant& device, ApiRequests& api, AtSafeMoment at_safe_moment,
            CanBeSaved can_be_saved);

  // Returns whether the message was for it. It waits for serve(), since a checkpoint may be under way.
  bool take_message(const Channel::Message& message);
  bool is_asked() const { return !asked_.empty(); }
  // Between checkpoints. It ends the process if the driver will not run it again.
  void serve(bool is_root);
  // A restarted process runs, whatever it did when it was saved.
  void restarted() { note_suspended(false); }
  // After each checkpoint.
  void saved() { has_image_ = since_.has_value(); }
  // Whether a resume has failed. NVIDIA's driver is reported to refuse all later ones then, so an image of
  // this state may not restart.
  bool is_in_doubt() const { return is_in_doubt_; }

  // For how long this process has been suspended, if it is.
  std::optional<std::chrono::microseconds> time_suspended() const;

 private:
  // Each of these has the text of its reply, or the reason for a refusal.
  Result<std::string> suspend(const Channel::Message& request, bool is_root);
  Result<std::string> describe_needs(bool is_root) const;
  Result<std::string> resume(const Channel::Message& request, bool is_root);

  Status suspend_own(const Channel::Message& request);
  Status resume_own(const Channel::Message& request);
  Status change_device(const Channel::Message& request, const std::function<Status()>& change);
  void note_suspended(bool suspended);

  Channel& channel_;
  DeviceParticipant& device_;
  ApiRequests& api_;
  const AtSafeMoment at_safe_moment_;
  const CanBeSaved can_be_saved_;
  bool has_image_ = false;  // Of this suspension.
  bool is_in_doubt_ = false;
  std::deque<Channel::Message> asked_;
  std::optional<std::chrono::steady_clock::time_point> since_;
};

// For an app's thread in its first call of the driver.
void wait_while_root_is_suspended();

}  // namespace hkc::checkpoint
