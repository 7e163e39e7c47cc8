#include "src/history/undo/machines.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>

#include "src/history/undo/paths.h"

namespace hkc::history {

bool is_on_local_disk(const std::string& path) {
  constexpr std::array<uint32_t, 6> kLocal{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                           F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type));
}

LocalDisks::LocalDisks(const std::string& history) {
  if (struct stat status{}; stat(parent_of(history).c_str(), &status) == 0) shared_ = status.st_dev;
}

bool LocalDisks::hold(const std::string& path) const { return hold_folder(parent_of(path)); }

bool LocalDisks::hold_folder(const std::string& folder) const {
  if (const auto known = folders_.find(folder); known != folders_.end()) return known->second;
  struct stat status{};
  const bool is_there = stat(folder.c_str(), &status) == 0;
  const bool is_local = is_there ? status.st_dev != shared_ && is_on_local_disk(folder)
                                 : folder != "/" && hold_folder(parent_of(folder));
  return folders_[folder] = is_local;
}

bool spans_machines(std::span<const Event> events) {
  const Record* last = nullptr;
  for (const Event& event : events) {
    const Record& record = event.record;
    // A job may go on elsewhere after a restart.
    if (record.action == Action::undo_began || record.action == Action::began) last = nullptr;
    if (record.machine == 0 || record.action == Action::cancelled || record.action == Action::sealed)
      continue;
    if (last != nullptr && last->machine != record.machine) return true;
    last = &record;
  }
  return false;
}

void keep_to_machine(std::vector<Event>& events, uint32_t machine, const LocalDisks& disks) {
  using Scope = Event::Scope;
  for (Event& event : events) {
    const Record& record = event.record;
    const bool is_ours = record.machine == machine || record.machine == 0;
    if (record.action == Action::undo_ended && !is_ours) event.scope = Scope::shared;
    if (record.path.empty() || record.action == Action::moved) continue;
    event.scope = !disks.hold(record.path) ? Scope::shared : is_ours ? Scope::local : Scope::none;
  }
  std::erase_if(events, [](const Event& event) { return event.scope == Scope::none; });
}

}  // namespace hkc::history
