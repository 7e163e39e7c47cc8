// The checkpoint thread's work in a process below its job's root. Such a process is never saved by itself. It
// prepares its device when the root asks, and it passes its own requests on to the root.
#pragma once

#include <functional>
#include <optional>

#include "src/checkpoint/requests/api_requests.h"
#include "src/checkpoint/requests/channel.h"
#include "src/checkpoint/sequence.h"
#include "src/control/client.h"

namespace hkc::checkpoint {

// What a member leaves to the rest of the checkpoint thread.
class MemberObserver {
 public:
  // Waits a little for the channel, and passes what is for the Membership to take_message().
  virtual void serve_briefly() = 0;
  // Serves what the root may ask before it gets to this member's own request.
  virtual void serve_root() = 0;
  // Takes a checkpoint with the member's sequence, once the program allows it.
  virtual void run_as_member(Sequence& sequence) = 0;
  virtual void member_restarted(const host::Restarted& restart) = 0;

 protected:
  ~MemberObserver() = default;
};

class Membership final : private Dumper {
 public:
  Membership(const Channel& channel, Participant& device, MemberObserver& observer);

  // Returns whether the message was for it.
  bool take_message(const Channel::Message& message);
  bool is_asked() const { return asker_.has_value(); }
  // If the root has asked: prepares, waits until the job has been saved, and goes on.
  void take_part();
  // For run_as_member().
  void refuse(const Error& why);

  // Returns the image's path, which is empty in a process that was restarted from it.
  Result<std::string> ask_root(bool exit);

  const Sequence& sequence() const { return sequence_; }

 private:
  std::vector<Error> blockers() const override { return {}; }
  uint64_t likely_bytes() const override { return 0; }
  void propose(Draft&) override {}
  void open(Draft&) override {}
  void capture(Draft& draft) override;
  group::Figures commit(Draft&) override { return {}; }
  void publish(Draft&, const group::Figures&) override;

  const Channel& channel_;
  MemberObserver& observer_;
  Sequence sequence_;

  std::optional<control::Address> asker_;  // The root's, for the next checkpoint.
  control::Address served_;                // For the one in progress.
  bool is_released_ = false;
  std::optional<control::Address> root_;  // While its reply is awaited.
  std::optional<control::Reply> roots_reply_;
};

}  // namespace hkc::checkpoint
