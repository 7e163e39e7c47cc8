#include "src/host/stopped/files/hasher.h"

#include <algorithm>
#include <array>

#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/memory/mapped_file.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

constexpr uint64_t kEdge = 64 << 10;
// A checkpoint may be racing a time limit. It hashes this much of its inputs, and more only for this long.
constexpr uint64_t kInputBytesAlwaysHashed = 1 << 30;
constexpr int64_t kTimeForInputs = 5 * sys::kSecond;
// To read a file of this size again takes longer than to wait until it has settled.
constexpr uint64_t kWorthWaitingFor = 16 << 20;

FileHashCache::Key key_of(const NamedFile& named, const File& file) {
  return {named.seen.status, file.written && !file.stream ? kSyncedOutput : kContents};
}

// `read` fills a span from an offset.
std::optional<Hash> hash_edges_by(uint64_t size, const auto& read) {
  const uint64_t edge = std::min(size, kEdge);
  std::array<char, kEdge> bytes;
  std::array<Hash, 2> both;
  for (size_t end = 0; end < both.size(); ++end) {
    if (!read(end * (size - edge), std::span(bytes).first(edge))) return std::nullopt;
    both[end] = hash_bytes(bytes.data(), edge);
  }
  return hash_bytes(both.data(), sizeof both);
}

}  // namespace

File entry_of_table(const SeenFile& seen) {
  return {.path = seen.path,
          .mode = seen.status.st_mode & (seen.status.st_nlink == 0 ? ALLPERMS : ACCESSPERMS),
          .size = seen.size(),
          .modified_ns = sys::to_nanoseconds(seen.status.st_mtim),
          .inode = seen.status.st_ino};
}

bool recall_hash(const NamedFile& named, File& file) {
  const auto known = named.is_mapped ? std::nullopt : FileHashCache::find(key_of(named, file));
  if (!known || known->size != file.size) return false;
  file.hashed = true;
  file.hash = known->hash;
  file.identity = identity_of(named.seen.status);
  return true;
}

std::optional<Hash> hash_edges(int fd, uint64_t size) {
  return hash_edges_by(size, [fd](uint64_t offset, std::span<char> into) {
    return sys::read_at(fd, into.data(), into.size(), offset) == 0;
  });
}

Hasher::Hasher(Past& past, Syncer& syncer)
    : past_(past), syncer_(syncer), began_ns_(sys::kernel_clock(CLOCK_MONOTONIC)) {}

bool Hasher::has_time_for_inputs() const {
  return input_bytes_ < kInputBytesAlwaysHashed ||
         sys::kernel_clock(CLOCK_MONOTONIC) - began_ns_ < kTimeForInputs;
}

// False if what it has read may not be what the file held at the snapshot.
bool Hasher::hash(const NamedFile& named, int fd, bool may_pause, FileHashCache::Progress& progress) {
  const SeenFile& seen = named.seen;
  const auto read = [&](uint64_t offset, std::span<char> into) { return past_.read(seen, fd, offset, into); };
  if (!piece_.resize(kHashPiece)) return false;
  while (progress.size < seen.size() && (!may_pause || has_time_for_inputs())) {
    const std::span piece(piece_.data(), std::min(kHashPiece, seen.size() - progress.size));
    if (!read(progress.size, piece)) return false;
    progress = {progress.size + piece.size(), chain_hash(progress.hash, piece)};
    if (may_pause) input_bytes_ += piece.size();
    if (sys::is_zero(piece.data(), piece.size()))
      progress.size += chain_zeros(progress.hash, past_.end_of_hole(seen, fd, progress.size) - progress.size);
  }
  return past_.explains(seen, fd) && (!named.edges || named.edges == hash_edges_by(seen.size(), read));
}

void Hasher::sync(const NamedFile& named, int fd) {
  syncer_.sync_file(fd, named.seen.status, parent_of(named.seen.path));
}

// Only for a file that has had the same identity from before it was read until now.
void Hasher::remember(const NamedFile& named, int fd, File& file, const FileHashCache::Progress& progress) {
  const FileHashCache::Key key = key_of(named, file);
  struct stat now{};
  if (named.is_mapped || syncer_.error() != 0 || fstat(fd, &now) != 0 || identity_of(now) != key.identity ||
      past_.has_overwritten(named.seen))
    return;
  FileHashCache::store(key, progress);
  file.identity = key.identity;
}

void Hasher::finish(const NamedFile& named, File& file) {
  if (is_name_service_cache(file) || file.identity != Hash{}) return;
  const Fd fd = past_.open(named.seen);
  if (!fd) return;
  bool settled = named.settled;
  if (!file.hashed && !settled && file.size >= kWorthWaitingFor) {
    sys::nap(kTickOfFileTimes);
    settled = has_settled(named.seen.status);
  }
  if (file.written && !file.stream) sync(named, fd.get());
  FileHashCache::Progress progress{file.size, file.hash};
  if (!file.hashed) {
    progress = FileHashCache::find(key_of(named, file)).value_or(FileHashCache::Progress{});
    if (!hash(named, fd.get(), !file.written || file.closed, progress)) return;
    file.hashed = progress.size == file.size;
    if (file.hashed) file.hash = progress.hash;
  }
  if (settled) remember(named, fd.get(), file, progress);
}

void Hasher::sync_only(const NamedFile& named, File& file) {
  if (FileHashCache::find(key_of(named, file))) {
    file.identity = identity_of(named.seen.status);
  } else if (const Fd fd = past_.open(named.seen)) {
    sync(named, fd.get());
    if (named.settled) remember(named, fd.get(), file, {});
  }
}

}  // namespace hkc::host::files
