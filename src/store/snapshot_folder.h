// The files of a job's buffer snapshots: JOB@SEQUENCE.RANKofRANKS.LAUNCH.snapshot. The names alone tell which
// sets are whole, so ranks agree on one without talking to each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::store {

struct SnapshotSet {
  uint64_t sequence = 0;
  uint32_t ranks = 1;
  std::string launch;  // Or one rank's file from before a failure could complete a set from after it.

  auto operator<=>(const SnapshotSet&) const = default;
};

// All of it fail()s on an error.
class SnapshotFolder {
 public:
  SnapshotFolder(std::string folder, std::string job, uint32_t rank)
      : folder_(std::move(folder)), job_(std::move(job)), rank_(rank) {}

  // Of this rank's file.
  std::string name(const SnapshotSet& set) const;
  std::string path(const SnapshotSet& set) const { return folder_ + "/" + name(set); }

  // Newest first.
  std::vector<SnapshotSet> whole_sets() const;
  bool is_empty() const { return files().empty(); }
  // Each rank deletes only its own files. `keep` is HKC_KEEP.
  void delete_expired(unsigned keep) const;
  void delete_all() const;
  // For a process that stands in for all ranks.
  void delete_every_ranks() const;

 private:
  std::vector<std::pair<SnapshotSet, uint32_t>> files() const;

  std::string folder_;
  std::string job_;
  uint32_t rank_;
};

}  // namespace hkc::store
