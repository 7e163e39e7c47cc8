#include "src/host/stopped/descriptors/inode_names.h"

#include <cstdlib>

#include "src/history/moves/moves.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/inotify/watched_paths.h"

namespace hkc::host::files {
namespace {

// About a tenth of a second on a local disk.
constexpr size_t kMostNamesSearched = 50'000;

}  // namespace

InodeNames::InodeNames(std::span<const Probe> open) {
  history::PathBuffer moved;
  const std::vector<std::string_view> given = split(watched_paths(), {"\0", 1});
  for (const std::string_view each : given) {
    const std::string path = history::follow_moves(std::string(each).c_str(), moved);
    add(path, true);
    if (const std::string folder = parent_of(path); folders_.empty() || folders_.back() != folder)
      folders_.push_back(folder);
  }
  for (const Probe& probe : open) {
    if (!probe.link.starts_with('/')) continue;
    const std::string path = names_inode(probe.link, probe.status) ? probe.link : path_of_fd(probe.fd);
    known_.insert({probe.status.st_ino, {probe.status.st_dev, {path, false, !given.empty()}}});
  }
  const std::string directory = read_link(compose("{}/cwd", kOwnProc));
  add(directory, false);
  folders_.push_back(directory);
  const char* temporary = std::getenv("TMPDIR");
  folders_.emplace_back(temporary != nullptr ? temporary : "/tmp");
}

void InodeNames::add(const std::string& path, bool was_given) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  const bool is_link = S_ISLNK(status.st_mode);
  known_.insert({status.st_ino, {status.st_dev, {path, is_link, was_given}}});
  if (is_link && was_given && stat(path.c_str(), &status) == 0)
    known_.insert({status.st_ino, {status.st_dev, {path, false, true}}});
  if (!was_given && S_ISDIR(status.st_mode)) folders_.push_back(path);
}

bool InodeNames::search_one_folder() {
  if (folders_.empty() || names_searched_ >= kMostNamesSearched) return false;
  const std::string folder = std::move(folders_.front());
  folders_.pop_front();
  struct stat status{};
  if (lies_in(folder, "/proc") || lies_in(folder, "/sys") || stat(folder.c_str(), &status) != 0 ||
      !searched_.emplace(status.st_dev, status.st_ino).second)
    return true;
  add(folder, false);
  for (const std::string& name : names_in(folder).value_or(std::vector<std::string>())) {
    if (++names_searched_ <= kMostNamesSearched)
      add(compose("{}/{}", folder == "/" ? "" : folder, name), false);
  }
  return true;
}

std::optional<InodeNames::Name> InodeNames::find(dev_t device, ino_t inode) {
  do {
    const Name* on_other_device = nullptr;
    for (auto [each, end] = known_.equal_range(inode); each != end; ++each) {
      const auto& [its_device, name] = each->second;
      if (its_device == device) return name;
      if (name.was_given) on_other_device = &name;
    }
    // On btrfs and overlayfs, /proc and stat() disagree about the device.
    if (on_other_device != nullptr) return *on_other_device;
  } while (search_one_folder());
  return std::nullopt;
}

}  // namespace hkc::host::files
