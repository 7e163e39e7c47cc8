// Applies retention to the images of one run, as a Survey found them. There are two storages, each with its
// own limits: HKC_DIR, and all the nodes together.
#pragma once

#include <set>
#include <vector>

#include "src/store/levels/survey.h"
#include "src/store/publication.h"
#include "src/store/retention.h"

namespace hkc::store {

// Every rank makes the same calls, which return once all ranks are done. Rank 0 warns of what goes wrong.
class Expiry {
 public:
  // `current` is safe. It stays, as do all after it and the one that the run was last restarted from. An
  // incomplete checkpoint goes only once a newer one is complete in the same storage.
  Expiry(Peers& peers, const Folders& folders, const Survey& survey, const Publication& publication,
         const Checkpoint& current);

  // Both return the bytes that stay and count towards HKC_MAX_BYTES.

  // Also keeps the newest checkpoint with partner copies, and the newest with parity.
  uint64_t delete_on_nodes() const;
  // What is left of the flushes that were `abandoned` goes too.
  uint64_t delete_in_shared(const std::set<Checkpoint>& abandoned = {},
                            const std::set<Checkpoint>& required = {}) const;

 private:
  // `storage` is Level::shared, or Level::local for all that the nodes hold.
  uint64_t apply(Level storage, unsigned keep, const std::set<Checkpoint>& required,
                 const std::set<Checkpoint>& abandoned) const;
  const FileError* find_unreadable(Level storage) const;
  StoredCheckpoint describe(const Checkpoint& checkpoint, Level storage) const;
  std::vector<const KnownImage*> images_of(const Checkpoint& checkpoint) const;
  std::vector<Place> files_of(const Checkpoint& checkpoint) const;
  std::set<Checkpoint> best_protected(Level level) const;

  Peers& peers_;
  const Folders& folders_;
  const Survey& survey_;
  const Publication& publication_;
  const Checkpoint& current_;
  const std::string stem_;
  std::vector<Checkpoint> newest_first_;
};

// Warns once if the images that must stay exceed HKC_MAX_BYTES.
class RoomWarning {
 public:
  void check(uint64_t kept_bytes, const Publication& publication);

 private:
  bool given_ = false;
};

}  // namespace hkc::store
