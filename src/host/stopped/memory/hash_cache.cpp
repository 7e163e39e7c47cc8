#include "src/host/stopped/memory/hash_cache.h"

#include <sys/mman.h>

#include <atomic>
#include <utility>

#include "src/host/stopped/memory/mapped_file.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

struct CacheEntry {
  uint64_t place;  // 0: vacant.
  Hash identity;
  FileHashCache::Progress progress;
};

constexpr size_t kCacheEntries = 1 << 16;
constexpr size_t kCacheProbes = 16;
CacheEntry* cache = nullptr;
pid_t cache_owner = 0;

// The entry of `place`, or else a vacant one, or else one to evict.
CacheEntry& entry_of(uint64_t place) {
  for (size_t probe = 0; probe < kCacheProbes; ++probe) {
    CacheEntry& entry = cache[(place + probe) % kCacheEntries];
    if (entry.place == place || entry.place == 0) return entry;
  }
  return cache[(place + (place >> 32) % kCacheProbes) % kCacheEntries];
}

}  // namespace

FileHashCache::Key::Key(const struct stat& status, Hash purpose) : identity(identity_of(status)) {
  const Hash facts[] = {{status.st_dev, status.st_ino}, purpose};
  place = std::max<uint64_t>(hash_bytes(facts, sizeof facts).low, 1);
}

void FileHashCache::prepare() {
  // It has one writer at a time, so a forked child needs its own.
  if (std::exchange(cache_owner, sys::own_pid()) != sys::own_pid() && cache != nullptr) {
    sys::call(SYS_munmap, cache, size());
    forget();
  }
  if (cache) return;
  const long at = sys::call(SYS_mmap, 0, kCacheEntries * sizeof(CacheEntry), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (at > 0) cache = reinterpret_cast<CacheEntry*>(at);
}

void FileHashCache::forget() { cache = nullptr; }
const void* FileHashCache::start() { return cache; }
size_t FileHashCache::size() { return cache ? kCacheEntries * sizeof(CacheEntry) : 0; }

std::optional<FileHashCache::Progress> FileHashCache::find(const Key& key) {
  if (cache == nullptr) return std::nullopt;
  const CacheEntry& entry = entry_of(key.place);
  if (entry.place != key.place || entry.identity != key.identity) return std::nullopt;
  return entry.progress;
}

void FileHashCache::store(const Key& key, const Progress& progress) {
  if (cache == nullptr) return;
  CacheEntry& entry = entry_of(key.place);
  // A writer may be killed between any two of these.
  entry.identity = {};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  entry.place = key.place;
  entry.progress = progress;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  entry.identity = key.identity;
}

std::optional<Hash> FileHashCache::hash(int fd, const struct stat& status, uint64_t offset, uint64_t size) {
  const Key key(status, {offset, size});
  if (const std::optional<Progress> known = find(key)) return known->hash;
  const std::optional<Hash> contents = hash_file_range(fd, offset, size);
  if (contents) store(key, {size, *contents});
  return contents;
}

}  // namespace hkc::host
