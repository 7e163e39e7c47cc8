#include "src/host/stopped/files/closed_files.h"

#include "src/history/moves/moves.h"
#include "src/history/recorder/epochs.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/written.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

constexpr uint64_t kLargestHashedClosed = 64 << 20;

// Empty if `path` leads to neither a file nor a folder that can be read. Opening anything else may disturb
// it.
std::optional<SeenFile> look_at(const char* noted) {
  history::PathBuffer moved;
  const char* path = history::follow_moves(noted, moved);
  SeenFile seen;
  if (sys::call(SYS_stat, path, &seen.status) != 0) return std::nullopt;
  if (!S_ISREG(seen.status.st_mode) && !S_ISDIR(seen.status.st_mode)) return seen;
  const Fd fd = open_aside(path);
  if (!fd || fstat(fd.get(), &seen.status) != 0) return std::nullopt;
  seen.path = read_link(path_of_fd(fd.get()));
  return seen;
}

// `doubts` stands for all that is unknown, and is the same at the next checkpoint unless there is more.
void sync_unknown_files(Hash doubts, Syncer& syncer) {
  if (doubts == Hash{}) return;
  const FileHashCache::Key key({}, kSyncedUnseenWrites);
  if (const auto last = FileHashCache::find(key); last && last->hash == doubts) return;
  syncer.sync_file_systems();
  if (syncer.error() == 0) FileHashCache::store(key, {0, doubts});
}

}  // namespace

std::vector<File> finish_closed_files(InodeSet listed, Past& past, Hasher& hasher, Syncer& syncer) {
  std::vector<const char*> paths;
  for_each_written([](void* all, const char* path) { static_cast<decltype(paths)*>(all)->push_back(path); },
                   &paths);
  Hash doubts{unseen_writes(), 0};
  std::vector<File> files;
  for (const char* path : paths) {
    const std::optional<SeenFile> seen = look_at(path);
    // The app may have changed its directory, or renamed a folder.
    if (!seen) doubts.high += hash_bytes(path).low;
    if (!seen || seen->path.empty() || history::is_left_alone(seen->path)) continue;
    const struct stat& status = seen->status;
    if (S_ISDIR(status.st_mode)) {
      syncer.sync_folder(seen->path);
      syncer.sync_folder(parent_of(seen->path));
    } else if (listed.emplace(status.st_dev, status.st_ino).second) {
      const NamedFile named{*seen, has_settled(status)};
      File file = entry_of_table(*seen);
      file.written = file.closed = true;
      if (file.size > kLargestHashedClosed) {
        hasher.sync_only(named, file);
      } else if (!recall_hash(named, file)) {
        hasher.finish(named, file);
      }
      // The first is not as it was at the snapshot, and the second was only opened.
      if (!past.has_changed(*seen) && sys::to_nanoseconds(status.st_ctim) >= start_ns())
        files.push_back(std::move(file));
    }
  }
  sync_unknown_files(doubts, syncer);
  return files;
}

}  // namespace hkc::host::files
