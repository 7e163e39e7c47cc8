// An MPI job on simulated nodes, with real images of made-up memory.
#pragma once

#include <deque>
#include <optional>

#include "src/image/writer.h"
#include "src/store/folders.h"
#include "src/store/levels/keeper.h"
#include "src/store/recovery/recover.h"
#include "src/store/store.h"
#include "tests/levels/rig/thread_peers.h"

namespace hkc::store {

// A letter for each rank: "aabb" is two nodes with two ranks each.
using Placement = std::string;

class Cluster {
 public:
  // Everything goes under `root`. `assignments` are settings.
  Cluster(std::string root, Placement placement, Assignments assignments);
  ~Cluster() { kill(); }

  // Every rank writes its image of the next set, which is returned, and tells its Keeper.
  uint64_t start_checkpoint(bool exiting = false);
  void finish();
  // Takes so many checkpoints, each with all its copying.
  void checkpoints(int count);
  // The same as start_checkpoint(), but the job dies before these ranks have their images.
  void interrupted_checkpoint(const std::vector<uint32_t>& late);
  void kill();
  World& world();

  // Starts a new job, with no settings but HKC_NODE. Gives the sequence number that all ranks recovered, or 0
  // for none. Aborts if they disagree, or if any image is not exactly what its rank saved.
  Result<uint64_t> restart(const Placement& placement, const RecoveryOptions& wanted = {},
                           const std::string& target = "");

  std::string shared() const { return root_ + "/shared"; }
  std::string folder(char node, Level level = Level::local) const;
  std::string name(uint32_t rank, uint64_t sequence) const;
  void lose(std::string_view nodes) const;
  // The sequence numbers of the files in a folder.
  static std::vector<uint64_t> held(const std::string& folder);
  Settings settings(char node) const;

  std::string job = "job";
  std::string stem = "app-77";
  std::string run = "11111111-run";
  size_t extent_bytes = 3000;  // A rank has a few such extents, and each checkpoint changes one.
  Compression compression;
  Assignments assignments;

 private:
  std::string extent(uint32_t rank, uint64_t sequence, uint32_t number) const;
  std::string write_image(uint32_t rank, bool exiting);
  void check_image(uint32_t rank, const Recovered& recovered) const;
  void next_sequence();

  const std::string root_;
  Placement placement_;
  uint64_t sequence_ = 0;
  uint64_t created_ns_ = 0;
  std::vector<std::string> origins_;
  std::vector<std::vector<std::string>> chains_;  // By rank, the last image and its bases.
  std::optional<World> world_;
  std::deque<Keeper> keepers_;
};

}  // namespace hkc::store
