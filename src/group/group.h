// A group is the processes that are saved together, as one of them sees it.
//
// Its members decide everything by votes. A checkpoint is one round of votes, which ends with the vote to
// commit, or with the first vote in which a member refuses. Every kind of group keeps these promises:
//
// - No two members get opposite answers to the vote to commit.
// - A member that has not voted when another's deadline passes counts as refusing. When it does vote, it gets
//   that refusal, and its vote never counts towards a later round.
// - After a refusal, any further vote of that round gives the same refusal at once. So a member that gives up
//   can always vote against, without knowing whether the round is still open.
// - No function here allocates, throws or takes a lock, so all may run while threads are stopped.
//
// The kinds are Alone, below, MpiGroup and ScriptGroup.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "src/group/vote.h"

namespace hkc::group {

// How long after this member's vote the others may take to cast theirs.
using Deadline = std::chrono::milliseconds;
inline constexpr Deadline kNoDeadline{0};

// Does other work while a thread waits for a descriptor.
class Waiter {
 public:
  // Returns whether `fd` is readable. It may return before `at_most` has passed.
  virtual bool wait_for(int fd, std::chrono::milliseconds at_most) noexcept = 0;

 protected:
  ~Waiter() = default;
};

class Group {
 public:
  // This member's number, or nothing for a process that is saved alone.
  virtual std::optional<uint32_t> rank() const noexcept = 0;
  virtual bool has_others() const noexcept { return rank().has_value(); }

  // Casts `vote`, and returns the sum of all members' votes. With no `waiter`, the thread just sleeps.
  Vote agree(Phase phase, Vote vote, Deadline deadline, Waiter* waiter = nullptr) noexcept {
    vote.phase = phase;
    return cast(vote, deadline, waiter);
  }

  // After a commit: passes this member's store::Publication to whatever looks after the group's images.
  virtual void hand_over(std::string_view publication) noexcept = 0;
  // Every member calls this before it exits. It returns once the group has finished its own work.
  virtual void disband() noexcept = 0;

 protected:
  ~Group() = default;

 private:
  virtual Vote cast(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept = 0;
};

// The group of one, in which every vote is its own sum.
class Alone final : public Group {
 public:
  std::optional<uint32_t> rank() const noexcept override { return std::nullopt; }
  void hand_over(std::string_view) noexcept override {}
  void disband() noexcept override {}

 private:
  Vote cast(const Vote& vote, Deadline, Waiter*) noexcept override { return vote; }
};

}  // namespace hkc::group
