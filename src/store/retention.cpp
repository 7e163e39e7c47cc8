#include "src/store/retention.h"

#include <unistd.h>

#include <map>
#include <set>

#include "src/base/fault.h"

namespace hkc::store {
namespace {

// The checkpoints that are known to stay so far.
class KeptSet {
 public:
  explicit KeptSet(const std::vector<StoredCheckpoint>& all) {
    for (const StoredCheckpoint& each : all) by_name_.emplace(each.name, &each);
  }

  // Keeps a checkpoint with its bases, unless that would bring the total past `max_bytes`.
  bool add(const std::string& name, uint64_t max_bytes = 0) {
    std::set<std::string> added;
    const uint64_t total = bytes_ + collect(name, added);
    if (max_bytes != 0 && total > max_bytes) return false;
    names_.merge(added);
    bytes_ = total;
    return true;
  }
  bool contains(const std::string& name) const { return names_.contains(name); }
  uint64_t bytes() const { return bytes_; }

 private:
  // Adds what is not kept yet of a checkpoint and its bases to `added`, and returns the size of that.
  uint64_t collect(const std::string& name, std::set<std::string>& added) const {
    if (contains(name) || !added.insert(name).second) return 0;
    uint64_t bytes = 0;
    for (auto [each, end] = by_name_.equal_range(name); each != end; ++each) {
      if (each->second->complete) bytes += each->second->bytes;
      for (const std::string& base : each->second->bases) bytes += collect(base, added);
    }
    return bytes;
  }

  std::multimap<std::string, const StoredCheckpoint*> by_name_;
  std::set<std::string> names_;
  uint64_t bytes_ = 0;
};

}  // namespace

RetentionVerdict find_expired(const std::vector<StoredCheckpoint>& newest_first,
                              const RetentionLimits& limits) {
  if (limits.keep == 0 && limits.max_bytes == 0) return {};
  KeptSet kept(newest_first);
  kept.add(limits.pinned);
  unsigned count = 0;
  for (const StoredCheckpoint& each : newest_first) {
    if (!each.complete) continue;
    if (!kept.add(each.name, count == 0 ? 0 : limits.max_bytes)) break;
    if (++count == limits.keep) break;
  }
  RetentionVerdict verdict{.kept_bytes = kept.bytes()};
  for (const StoredCheckpoint& each : newest_first) {
    if (each.required) kept.add(each.name);
  }
  for (const StoredCheckpoint& each : newest_first) {
    if (!kept.contains(each.name)) verdict.expired.push_back(each.name);
  }
  return verdict;
}

Result<uint64_t> apply_retention(const std::vector<StoredCheckpoint>& newest_first,
                                 const RetentionLimits& limits) {
  const RetentionVerdict verdict = find_expired(newest_first, limits);
  if (fault_at("checkpoint.retention")) return verdict.kept_bytes;
  const std::set<std::string> expired(verdict.expired.begin(), verdict.expired.end());
  for (const StoredCheckpoint& each : newest_first) {
    if (!expired.contains(each.name)) continue;
    if (const Status deleted = delete_files(each.files); !deleted) return deleted.error();
  }
  return verdict.kept_bytes;
}

Status delete_files(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return os_error("can't delete {}", path);
  }
  return {};
}

}  // namespace hkc::store
