// The order of forks that gives a job's processes their parents, sessions and groups again.
//
// A process can enter a session only by being born in it. So an orphan is forked by its session's leader,
// through a process that then exits, and a leader that is gone has such a stand-in under its own pid. Groups
// are joined once all processes exist. The root's session and group are the launcher's, and become
// hkc-restart's.
//
// A checkpoint makes the plan too, and is refused if there is none.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "src/base/error.h"
#include "src/host/records/tree.h"

namespace hkc::host::tree {

// The members have the first of these, under their own indices.
struct Birth {
  enum class Role {
    member,
    go_between,    // Forks its children, and exits.
    group_leader,  // Exits at once, and is reaped when its group has other members.
  };

  Role role = Role::member;
  pid_t pid = 0;  // 0: any.
  size_t maker = 0;
  std::vector<size_t> children;
  bool starts_session = false;
  bool is_early = false;        // It is forked before its maker starts a session.
  bool adopts = false;          // It is a subreaper, and gets children from go-betweens.
  std::optional<size_t> group;  // The leader of the one that it must move to.
};

// Parents must come before their children.
Result<std::vector<Birth>> plan_births(std::span<const Member> members);

}  // namespace hkc::host::tree
