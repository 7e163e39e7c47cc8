// Hashes and syncs the app's named files, in the writer, while the app runs on.
//
// A file is read once, and again only after it has changed (FileHashCache). A huge input may take several
// checkpoints, each of which goes on where the last one stopped.
#pragma once

#include <optional>

#include "src/host/records/files.h"
#include "src/host/stopped/files/past.h"
#include "src/host/stopped/files/syncer.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {

// A file of the table, and what the stop has found out about it.
struct NamedFile {
  SeenFile seen;
  bool settled = false;       // See has_settled().
  bool is_mapped = false;     // For writing, so its times say nothing of its contents.
  std::optional<Hash> edges;  // Of an output that is too large to hash during the stop.
};

// The file as a named input.
File entry_of_table(const SeenFile& seen);

// Gives `file` the hash from an earlier checkpoint, if that still holds. An output is then synced already.
bool recall_hash(const NamedFile& named, File& file);
// A program that goes back into its output mostly does so for a header, or for the last record. So the
// hash of both ends shows most changes that no hook has seen.
std::optional<Hash> hash_edges(int fd, uint64_t size);

// Use it under run_aside().
class Hasher {
 public:
  Hasher(Past& past, Syncer& syncer);

  // Leaves `file` unhashed if it can't be read as it was.
  void finish(const NamedFile& named, File& file);
  // For an output that is not worth reading.
  void sync_only(const NamedFile& named, File& file);

 private:
  bool hash(const NamedFile& named, int fd, bool may_pause, FileHashCache::Progress& progress);
  bool has_time_for_inputs() const;
  void sync(const NamedFile& named, int fd);
  void remember(const NamedFile& named, int fd, File& file, const FileHashCache::Progress& progress);

  Past& past_;
  Syncer& syncer_;
  const int64_t began_ns_;
  uint64_t input_bytes_ = 0;
  sys::MappedVector<char> piece_;
};

}  // namespace hkc::host::files
