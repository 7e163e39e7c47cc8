#include "src/store/snapshot_folder.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "src/base/directory.h"
#include "src/store/retention.h"

namespace hkc::store {

std::string SnapshotFolder::name(const SnapshotSet& set) const {
  return fmt::format("{}@{:06}.{}of{}.{}.snapshot", job_, set.sequence, rank_, set.ranks, set.launch);
}

std::vector<std::pair<SnapshotSet, uint32_t>> SnapshotFolder::files() const {
  const Result<std::vector<std::string>> names = list_directory(folder_);
  if (!names && names.error().os_error == ENOENT) return {};
  std::vector<std::pair<SnapshotSet, uint32_t>> found;
  for (const std::string& each : *names) {
    if (!each.starts_with(job_ + "@")) continue;
    std::istringstream text(each.substr(job_.size() + 1));
    text.imbue(std::locale::classic());
    SnapshotSet set;
    uint32_t rank = 0;
    char between = 0;
    text >> set.sequence >> between >> rank >> between >> between >> set.ranks >> between;
    std::getline(text, set.launch, '.');
    if (rank < set.ranks && SnapshotFolder(folder_, job_, rank).name(set) == each)
      found.emplace_back(set, rank);
  }
  return found;
}

std::vector<SnapshotSet> SnapshotFolder::whole_sets() const {
  std::map<SnapshotSet, uint32_t, std::greater<>> counts;
  for (const auto& [set, rank] : files()) ++counts[set];
  std::vector<SnapshotSet> whole;
  for (const auto& [set, count] : counts) {
    if (count == set.ranks) whole.push_back(set);
  }
  return whole;
}

void SnapshotFolder::delete_expired(unsigned keep) const {
  if (keep == 0) return;
  const std::vector<SnapshotSet> whole = whole_sets();
  std::set<SnapshotSet, std::greater<>> all(whole.begin(), whole.end());
  for (const auto& [set, rank] : files()) all.insert(set);
  std::vector<StoredCheckpoint> stored;
  for (const SnapshotSet& set : all) {
    const auto is_newer = [&](const SnapshotSet& other) { return other.sequence > set.sequence; };
    // Ranks don't wait for each other, so a set may be about to become whole even though a newer one is.
    stored.push_back({.name = name(set),
                      .complete = std::ranges::count(whole, set) > 0,
                      .required = std::ranges::count_if(whole, is_newer) < keep,
                      .files = {path(set)}});
  }
  apply_retention(stored, {.keep = keep}).value();
}

void SnapshotFolder::delete_every_ranks() const {
  for (const auto& [set, rank] : files())
    delete_files({SnapshotFolder(folder_, job_, rank).path(set)}).value();
}

void SnapshotFolder::delete_all() const {
  for (const auto& [set, rank] : files()) {
    if (rank == rank_) delete_files({path(set)}).value();
  }
}

}  // namespace hkc::store
