// A job script and the tasks of all its running steps, as a group for one round. The hub adds their votes up,
// and keeps the deadlines. MPI ranks then cast each vote among themselves too, which their proxies need.
//
// The script and the tasks do different things between the same five votes:
//
//   Vote    Before it, the script's root            Before it, each task
//   plan    has proposed a number and a time        the same
//   hold    has frozen its devices                  has stopped, and its output has reached the script
//   first   has stopped all, and recorded files     has waited
//   second  has waited                              has recorded its files
//   commit  has a safe image                        the same
#pragma once

#include "src/group/group.h"
#include "src/host/stopped/descriptors/own_fd.h"

namespace hkc::group {

class ScriptGroup final : public Group {
 public:
  // `socket` and `inner` must outlive this object.
  ScriptGroup(const host::files::OwnFd& socket, Group& inner, bool is_task);

  std::optional<uint32_t> rank() const noexcept override { return inner_.rank(); }
  bool has_others() const noexcept override { return true; }
  void hand_over(std::string_view publication) noexcept override { inner_.hand_over(publication); }
  void disband() noexcept override { inner_.disband(); }

  // A task names its run before it stops, so that a restart finds its image.
  void name_run(std::string_view run) { copy_text(run_, run); }
  // Casts a vote at the hub alone.
  bool meet_hub(const Vote& vote, Waiter* waiter = nullptr) noexcept;
  // The hub's last answer.
  const Vote& sum() const { return sum_; }

 private:
  Vote cast(const Vote& vote, Deadline deadline, Waiter* waiter) noexcept override;

  const host::files::OwnFd& socket_;
  Group& inner_;
  const bool is_task_;
  bool has_stopped_ = false;
  char run_[sizeof(Vote::run)] = {};
  Vote sum_;
};

}  // namespace hkc::group
