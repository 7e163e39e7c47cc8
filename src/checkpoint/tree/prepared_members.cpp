#include "src/checkpoint/tree/prepared_members.h"

#include "src/base/codec.h"
#include "src/checkpoint/tree/members.h"

namespace hkc::checkpoint {

void PreparedMembers::quiesce(Draft& draft) {
  is_released_ = false;
  for (const control::Endpoint& member : find_members()) {
    // One that has gone meanwhile needs nothing, and one that can't be reached refuses the invitation.
    if (Result<control::Call> call = control::Call::send(member, control::Verb::prepare))
      asked_.push_back({member, std::move(*call)});
  }
  for (Asked& asked : asked_) {
    const std::string name = name_of_member(asked.endpoint);
    const Result<control::Reply> reply = await_member(asked.endpoint, asked.call);
    asked.is_prepared = reply && reply->answer == control::Answer::done;
    if (!asked.is_prepared) {
      draft.met_obstacle = true;
      fail((reply ? decode<MembersRefusal>(reply->text, "a member's answer").error : reply.error())
               .within(name));
    }
    image::merge_device(draft.manifest.device,
                        decode<image::DeviceSummary>(reply->text, "a member's answer"));
    draft.timing.freeze_us = draft.request.elapsed_us();
  }
}

void PreparedMembers::detach(Draft& draft) {
  for (const Asked& asked : asked_) draft.own_descriptors.push_back(asked.call.fd());
}

void PreparedMembers::attach(Draft& draft) {
  if (!draft.restart) return release();
  // Each has learnt of the restart by itself.
  for (Asked& asked : asked_) asked.call.forget();
  asked_.clear();
}

void PreparedMembers::release() {
  if (std::exchange(is_released_, true)) return;
  for (Asked& asked : asked_)
    asked.is_prepared &= asked.call.follow_up(asked.endpoint, control::Verb::release);
}

// The stall lasts until the last has its device back.
void PreparedMembers::resume(Draft&) {
  release();
  for (const Asked& asked : std::exchange(asked_, {})) {
    if (asked.is_prepared) static_cast<void>(await_member(asked.endpoint, asked.call));
  }
}

}  // namespace hkc::checkpoint
