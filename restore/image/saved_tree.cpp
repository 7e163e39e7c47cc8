#include "restore/image/saved_tree.h"

#include <algorithm>
#include <set>

#include "src/sys/syscall.h"

namespace hkc::restore {
namespace {

using host::Member;

bool has_sound_members(const host::Tree& tree) {
  constexpr int kHighestDescriptor = 1 << 30;
  const auto is_number = [](int fd) { return fd >= 0 && fd < kHighestDescriptor; };
  std::set<pid_t> pids;
  for (const Member& member : tree.members) {
    if (member.pid <= 0 || member.pid > tree.last_pid || !pids.insert(member.pid).second) return false;
    for (const host::Placement& each : member.descriptors) {
      if (!is_number(each.number) || !is_number(each.source)) return false;
    }
    uint64_t end = 0;
    for (const auto& [start, size] : member.inherited) {
      if (start < end || start >= kAddressSpaceEnd || size > kAddressSpaceEnd - start ||
          (start | size) % sys::kPageSize != 0)
        return false;
      end = start + size;
    }
    if (!std::ranges::is_sorted(member.twins, {}, [](const host::Twin& each) { return each.range.start; }))
      return false;
  }
  return !pids.empty() && pids.size() <= host::kMostMembers && tree.members[0].lives();
}

}  // namespace

std::optional<SavedTree> SavedTree::read(const image::Reader& reader) {
  if (reader.find(host::kTreeSection) == nullptr) return std::nullopt;
  SavedTree tree{
      decode<host::Tree>(reader.blob(host::kTreeSection).value(), "the image's list of processes")};
  if (!has_sound_members(tree.record)) fail(error("{}: its list of processes is malformed", reader.path()));
  tree.births = host::tree::plan_births(tree.record.members).value();
  for (const Member& member : tree.record.members)
    tree.processes.push_back(member.lives() ? SavedProcess::read(reader, tree.processes.size()).value()
                                            : SavedProcess());
  return tree;
}

size_t SavedTree::starters() const {
  return record.members.size() - std::ranges::count(record.members, Member::State::ended, &Member::state);
}

}  // namespace hkc::restore
