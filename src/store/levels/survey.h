// What every level holds. All ranks get the same survey, so they reach the same decisions with no more talk.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/store/folders.h"
#include "src/store/levels/parity.h"
#include "src/store/levels/peers.h"
#include "src/store/levels/placement.h"
#include "src/store/notes.h"

namespace hkc::store {

// Reads the header and the tables.
Result<ImageInfo> describe_image(const std::string& path);

// An image that some file holds, or that some parity file describes.
struct KnownImage {
  ImageInfo info;
  std::vector<Place> copies;  // The cheapest first.
  std::vector<Hash> groups;
};

struct KnownGroup {
  struct File {
    Place place;
    std::vector<Hash> hashes;
  };

  Group group;
  std::vector<std::optional<File>> files;  // By member.
};

// An image, then its base, and so on.
struct Chain {
  std::vector<const KnownImage*> images;
  std::string lost_base;  // The name of one of which nothing is known.
};

// A rank may have several images of one checkpoint, as after `hkc flatten`.
using ImagesByRank = std::map<uint32_t, std::vector<const KnownImage*>>;

class Survey {
 public:
  // Every rank calls this. Only files whose names start with `prefix` are looked at.
  Survey(Peers& peers, const Folders& folders, const std::string& prefix);

  const KnownImage* find(const std::string& name, const Hash& id) const;
  Chain chain(const KnownImage& newest) const;
  // The copy at `level` that `rank` can open itself.
  const Place* reachable(const KnownImage& image, Level level, uint32_t rank) const;
  // "node n03", or "the shared folder".
  std::string describe(const Place& place) const;

  void add_copy(const ImageInfo& info, const Place& place);
  // A file has turned out to be damaged.
  void mark_damaged(const FileError& fault);

  const RankClasses& nodes() const { return nodes_; }
  // The ranks that have one node-local folder.
  const RankClasses& stores() const { return stores_; }
  const std::map<Checkpoint, ImagesByRank>& checkpoints() const { return checkpoints_; }
  const std::map<Hash, KnownGroup>& groups() const { return groups_; }
  // What restarts have cut off output files. They go with their images.
  const std::vector<Place>& tails() const { return tails_; }
  const std::vector<Note>& notes() const { return notes_; }
  const std::vector<FileError>& damaged() const { return damaged_; }
  // Why HKC_DIR, which exists, could not be listed.
  const std::optional<Error>& unlisted() const { return unlisted_; }

 private:
  void add_parity(const ParityRecord& record, const Place& place);
  KnownImage& enter(const ImageInfo& info);
  bool is_same_file(const Place& one, const Place& other) const;

  std::map<std::pair<std::string, Hash>, KnownImage> images_;  // By name and id.
  RankClasses nodes_;
  RankClasses stores_;
  std::map<Checkpoint, ImagesByRank> checkpoints_;
  std::map<Hash, KnownGroup> groups_;
  std::vector<Place> tails_;
  std::vector<Note> notes_;
  std::vector<FileError> damaged_;
  std::optional<Error> unlisted_;
};

}  // namespace hkc::store
