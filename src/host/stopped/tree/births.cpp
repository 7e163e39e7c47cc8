#include "src/host/stopped/tree/births.h"

#include <algorithm>
#include <map>

#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::tree {
namespace {

class BirthPlanner {
 public:
  explicit BirthPlanner(std::span<const Member> members)
      : members_(members), births_(members.size()), born_in_(members.size(), members[0].session) {
    for (size_t index = 0; index < members.size(); ++index) {
      births_[index].pid = members[index].pid;
      by_pid_[members[index].pid] = index;
    }
  }

  Result<std::vector<Birth>> plan() {
    for (size_t index = 1; index < members_.size(); ++index) {
      if (!place(index) || !choose_group(index)) return impossible(index);
    }
    const bool has_orphans = std::ranges::count(members_, 0, &Member::parent) > 1;
    const auto adopters = std::ranges::count(births_, true, &Birth::adopts);
    for (size_t index = 1; index < members_.size(); ++index) {
      const size_t parent = members_[index].parent == 0 ? 0 : by_pid_[members_[index].parent];
      // The nearest subreaper gets every orphan.
      const bool is_ambiguous =
          births_[index].maker != parent && (adopters > 1 || (adopters == 1 && has_orphans));
      if (is_ambiguous || !descends_from(index, parent) || !descends_from(index, 0)) return impossible(index);
    }
    return std::move(births_);
  }

 private:
  bool is_launchers(pid_t session) const { return session == members_[0].session; }

  void attach(size_t child, size_t maker) {
    births_[child].maker = maker;
    births_[maker].children.push_back(child);
  }

  size_t add(Birth birth, size_t maker) {
    if (birth.pid != 0) by_pid_[birth.pid] = births_.size();
    births_.push_back(std::move(birth));
    attach(births_.size() - 1, maker);
    return births_.size() - 1;
  }

  bool place(size_t index) {
    const Member& member = members_[index];
    const bool leads = births_[index].starts_session = member.session == member.pid;
    const auto found = by_pid_.find(member.parent);
    if (member.parent != 0 &&
        (found == by_pid_.end() || found->second >= index || !members_[found->second].lives()))
      return false;
    const size_t parent = member.parent == 0 ? 0 : found->second;
    const bool in_parents = leads || member.session == members_[parent].session;
    born_in_[index] = leads ? members_[parent].session : member.session;
    if (member.parent != 0 && (in_parents || member.session == born_in_[parent])) {
      births_[index].is_early = !in_parents;
      return attach(index, parent), true;
    }
    births_[parent].adopts |= member.parent != 0;
    const auto leader = by_pid_.find(member.session);
    if (leads || is_launchers(member.session)) {
      attach(index, add({.role = Birth::Role::go_between}, 0));
    } else if (leader == by_pid_.end()) {
      attach(index,
             add({.role = Birth::Role::go_between, .pid = member.session, .starts_session = true}, parent));
    } else if (leader->second >= members_.size()) {
      attach(index, leader->second);
    } else {
      attach(index, add({.role = Birth::Role::go_between}, leader->second));
    }
    // In a pid namespace, an id from outside it shows as 0.
    return member.session > 1 || is_launchers(member.session);
  }

  bool choose_group(size_t index) {
    const Member& member = members_[index];
    // It is born in this group, or in what stands for it.
    if (member.group == member.session || member.group == members_[0].group || member.group <= 1) return true;
    // A parent moves a zombie, which it can do only within its own session.
    const size_t mover = member.state != Member::State::ended ? index : births_[index].maker;
    if (mover >= members_.size() || members_[mover].session != member.session) return true;
    if (!by_pid_.contains(member.group)) {
      const size_t leader = add({.role = Birth::Role::group_leader, .pid = member.group}, mover);
      births_[leader].group = leader;
    }
    const size_t leader = by_pid_[member.group];
    births_[index].group = leader;
    return leader >= members_.size() || members_[leader].group == member.group;
  }

  bool descends_from(size_t birth, size_t ancestor) const {
    for (size_t steps = 0; birth != ancestor && birth != 0 && steps < births_.size(); ++steps)
      birth = births_[birth].maker;
    return birth == ancestor;
  }

  Error impossible(size_t index) const {
    return {
        files::compose("process {} ({}) has a parent, session and group that no restart could give it again",
                       members_[index].pid, members_[index].name),
        "ask again when it has ended"};
  }

  const std::span<const Member> members_;
  std::vector<Birth> births_;
  std::vector<pid_t> born_in_;  // Each member's first session.
  std::map<pid_t, size_t> by_pid_;
};

}  // namespace

Result<std::vector<Birth>> plan_births(std::span<const Member> members) {
  return BirthPlanner(members).plan();
}

}  // namespace hkc::host::tree
