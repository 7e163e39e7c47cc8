#include "src/group/steps/script_group.h"

#include <utility>

#include "src/group/steps/frame.h"

namespace hkc::group {

ScriptGroup::ScriptGroup(const host::files::OwnFd& socket, Group& inner, bool is_task)
    : socket_(socket), inner_(inner), is_task_(is_task) {}

bool ScriptGroup::meet_hub(const Vote& vote, Waiter* waiter) noexcept {
  if (sum_.refused()) return false;
  Vote named = vote;
  copy_text(named.run, run_);
  const int fd = socket_.get();
  // If this fails, the hub may have left its refusal behind.
  const bool sent = send_frame(fd, FrameKind::vote, {reinterpret_cast<const char*>(&named), sizeof named});
  while (sent && waiter != nullptr && socket_ && !waiter->wait_for(fd, std::chrono::seconds(1))) {
  }
  FrameHead head;
  if (!socket_ || !receive_exactly(fd, &head, sizeof head) || head.kind != FrameKind::vote ||
      head.size != sizeof sum_ || !receive_exactly(fd, &sum_, sizeof sum_)) {
    sum_ = {};
    sum_.refuse(rank().value_or(0), "the job's hkc run can't be reached any more", "");
  }
  return !sum_.refused();
}

Vote ScriptGroup::cast(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept {
  int meetings = 1;
  if (vote.phase == Phase::stopped) {
    const bool is_first = !std::exchange(has_stopped_, true);
    meetings = is_task_ ? (is_first ? 2 : 1) : (is_first ? 0 : 2);
  }
  while (meetings > 0 && meet_hub(vote, waiter)) --meetings;

  Vote own = vote;
  if (sum_.refused() && !own.refused()) own.refuse(rank().value_or(0), sum_.what, sum_.advice);
  const Vote inner = inner_.agree(own.phase, own, deadline, waiter);
  return inner.refused() ? inner : sum_;
}

}  // namespace hkc::group
