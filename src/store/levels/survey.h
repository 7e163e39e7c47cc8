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

  RankClasses nodes;
  RankClasses stores;  // The ranks that have one node-local folder.
  // By rank, each checkpoint's images. There may be several for one rank, as after `hkc flatten`.
  std::map<Checkpoint, std::map<uint32_t, std::vector<const KnownImage*>>> checkpoints;
  std::map<Hash, KnownGroup> groups;
  std::vector<Place> tails;  // What restarts have cut off output files. They go with their images.
  std::vector<Note> notes;
  std::vector<FileError> damaged;
  std::optional<Error> unlisted;  // Why HKC_DIR, which exists, could not be listed.

 private:
  KnownImage& enter(const ImageInfo& info);
  bool is_same_file(const Place& one, const Place& other) const;

  std::map<std::pair<std::string, Hash>, KnownImage> images_;
};

}  // namespace hkc::store
