#include "src/image/unpacker.h"

#include <fcntl.h>
#include <sys/syscall.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <set>
#include <tuple>

#include "src/image/stopped/parallel.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"

namespace hkc::image {
namespace {

constexpr uint64_t kReadBytes = 2 << 20;
constexpr uint64_t kLargeReadBytes = 32 << 20;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14.
constexpr uint64_t kWorthPopulating = 8 * kPage;

// Neighbours in one file, fetched by one read of whole pages.
struct Group {
  std::span<const LocatedChunk> chunks;
  uint64_t start = 0;
  uint64_t end = 0;
};

// A long run that can be read straight into place ends where the next chunk belongs elsewhere.
bool parts_in_memory(const Group& group, const LocatedChunk& next) {
  const ChunkRecord& last = *group.chunks.back().chunk;
  return last.size == kChunkBytes && group.chunks.back().stored->stored_size == kChunkBytes &&
         next.stored->offset % kPage == 0 && next.chunk->address != last.address + last.size;
}

std::vector<Group> group_by_place(std::vector<LocatedChunk>& wanted) {
  std::ranges::sort(wanted, {},
                    [](const LocatedChunk& each) { return std::pair(each.file, each.stored->offset); });
  std::vector<Group> groups;
  for (const LocatedChunk& each : wanted) {
    const uint64_t start = each.stored->offset / kPage * kPage;
    const uint64_t end = round_up_to_page(each.stored->file_end());
    Group* last = groups.empty() ? nullptr : &groups.back();
    if (last && last->chunks[0].file == each.file && start <= last->end && end - last->start <= kReadBytes &&
        !parts_in_memory(*last, each)) {
      *last = {{last->chunks.data(), last->chunks.size() + 1}, last->start, end};
    } else {
      groups.push_back({{&each, 1}, start, end});
    }
  }
  return groups;
}

bool mostly_cached(const Index& file) {
  constexpr uint64_t kSamples = 32;
  void* view = mmap(nullptr, file.file_size, PROT_READ, MAP_SHARED, file.file.get(), 0);
  if (view == MAP_FAILED) return false;
  uint64_t cached = 0;
  for (uint64_t sample = 0; sample < kSamples; ++sample) {
    unsigned char resident = 0;
    mincore(static_cast<char*>(view) + file.file_size / kSamples * sample / kPage * kPage, 1, &resident);
    cached += resident & 1;
  }
  munmap(view, file.file_size);
  return 2 * cached > kSamples;
}

// While it lives, large files that are not in the page cache are read past it. That saves a copy, and memory
// that the restarted app may need.
class DirectReads {
 public:
  DirectReads(const std::vector<Group>& groups, uint64_t bytes) {
    if (bytes < kLargeReadBytes) return;
    for (const Group& group : groups) files_.insert(group.chunks[0].file);
    for (const Index* file : files_) sys::set_direct_io(file->file.get(), !mostly_cached(*file));
  }
  DirectReads(const DirectReads&) = delete;
  DirectReads& operator=(const DirectReads&) = delete;
  ~DirectReads() {
    for (const Index* file : files_) sys::set_direct_io(file->file.get(), false);
  }

 private:
  std::set<const Index*> files_;
};

struct Damage {
  const LocatedChunk* chunk = nullptr;
  int os_error = 0;

  Error error() const {
    const Index& file = *chunk->file;
    if (os_error != 0) return with_os_error("can't read", os_error).within(file.path);
    return hkc::error("{}: damaged image: the chunk at byte {}, in section '{}', fails its checksum",
                      file.path, chunk->stored->offset, file.sections[chunk->stored->section].name());
  }
};

// Runs on a raw thread.
class Worker {
 public:
  static size_t memory_bytes() {
    return kReadBytes + kChunkBytes + round_up_to_page(ZSTD_estimateDCtxSize());
  }

  Worker(char* memory, std::span<const Target> targets)
      : buffer_(memory), content_(memory + kReadBytes), targets_(targets) {}

  Damage unpack(const Group& group) {
    if (char* const home = home_of(group)) return load_in_place(group, home);
    if (const int failure = read(group, buffer_, group.end - group.start, group.start))
      return {group.chunks.data(), failure};
    for (const LocatedChunk& each : group.chunks) {
      const char* content = checked_content(*each.stored, buffer_ + (each.stored->offset - group.start));
      if (!content) return {&each};
      deliver(*each.chunk, content);
    }
    return {};
  }

 private:
  static int read(const Group& group, char* to, uint64_t size, uint64_t offset) {
    const int fd = group.chunks[0].file->file.get();
    const int failure = sys::read_at(fd, to, size, offset);
    // The file system may want more alignment for direct I/O than a page, and memory that a driver has mapped
    // may not take it at all.
    return (failure == EINVAL || failure == EFAULT) && sys::set_direct_io(fd, false)
               ? sys::read_at(fd, to, size, offset)
               : failure;
  }

  // Where the group goes, if its bytes in the file are just those that belong there. Otherwise null.
  char* home_of(const Group& group) const {
    const uint64_t address = group.chunks[0].chunk->address;
    uint64_t size = 0;
    for (const auto& [chunk, file, stored] : group.chunks) {
      if (stored->encoding != Encoding::stored || stored->stored_size != chunk->size ||
          stored->padding != 0 || chunk->address != address + size || stored->offset != group.start + size)
        return nullptr;
      size += chunk->size;
    }
    char* home = nullptr;
    for_each_overlap(targets_, address, size, [&](const Target&, char* memory, uint64_t, uint64_t overlap) {
      if (overlap == group.end - group.start && reinterpret_cast<uintptr_t>(memory) % kPage == 0)
        home = memory;
    });
    return home;
  }

  // From the page cache, each chunk is checked while it is still in the core's cache. A disk wants large
  // reads.
  static Damage load_in_place(const Group& group, char* home) {
    const uint64_t size = group.end - group.start;
    const bool at_once = (sys::call(SYS_fcntl, group.chunks[0].file->file.get(), F_GETFL) & O_DIRECT) != 0;
    if (size >= kWorthPopulating) sys::call(SYS_madvise, home, size, kPopulateWrite);
    if (const int failure = at_once ? read(group, home, size, group.start) : 0)
      return {group.chunks.data(), failure};
    for (const LocatedChunk& each : group.chunks) {
      const ChunkRecord& stored = *each.stored;
      char* content = home + (stored.offset - group.start);
      if (const int failure = at_once ? 0 : read(group, content, stored.stored_size, stored.offset))
        return {&each, failure};
      if (hash_bytes(content, stored.stored_size) != stored.hash) return {&each};
    }
    return {};
  }

  const char* checked_content(const ChunkRecord& chunk, const char* bytes) {
    if (!sys::is_zero(bytes + chunk.stored_size, chunk.padding)) return nullptr;
    if (chunk.encoding == Encoding::zstd) {
      if (hash_bytes(bytes, chunk.stored_size).low != chunk.checksum) return nullptr;
      if (!zstd_) zstd_ = ZSTD_initStaticDCtx(content_ + kChunkBytes, ZSTD_estimateDCtxSize());
      if (ZSTD_decompressDCtx(zstd_, content_, kChunkBytes, bytes, chunk.stored_size) != chunk.content_size())
        return nullptr;
      bytes = content_;
    }
    return hash_bytes(bytes, chunk.content_size()) == chunk.hash ? bytes : nullptr;
  }

  void deliver(const ChunkRecord& chunk, const char* content) const {
    for_each_run(chunk, [&](uint32_t offset, uint32_t run_size) {
      for_each_overlap(targets_, chunk.address + offset, run_size,
                       [&](const Target& target, char* memory, uint64_t skipped, uint64_t size) {
                         // Fresh memory: one call costs less than a fault for each page.
                         if (target.zeroed && size >= kWorthPopulating) {
                           sys::call(SYS_madvise, reinterpret_cast<long>(memory), size, kPopulateWrite);
                         }
                         std::memcpy(memory, content + skipped, size);
                       });
      content += run_size;
    });
  }

  char* const buffer_;
  char* const content_;
  const std::span<const Target> targets_;
  ZSTD_DCtx* zstd_ = nullptr;
};

}  // namespace

Status unpack(std::vector<LocatedChunk> wanted, std::span<const Target> targets,
              const std::function<void(uint64_t, uint64_t)>& progress, bool keep_cached) {
  const std::vector<Group> groups = group_by_place(wanted);
  uint64_t stored_bytes = 0;
  uint64_t content_bytes = 0;
  for (const Group& group : groups) stored_bytes += group.end - group.start;
  for (const LocatedChunk& each : wanted) content_bytes += each.chunk->content_size();
  const unsigned workers = workers_for(content_bytes);
  sys::MappedVector<char> buffers;
  if (!buffers.resize(workers * Worker::memory_bytes()))
    return with_os_error("can't get memory to read the image", ENOMEM);
  if (stored_bytes >= kLargeReadBytes) madvise(buffers.data(), buffers.size(), MADV_HUGEPAGE);
  std::optional<DirectReads> direct;
  if (!keep_cached) direct.emplace(groups, stored_bytes);

  std::atomic<size_t> next{0};
  std::atomic<uint64_t> done{0};
  std::atomic<bool> failed{false};
  Damage first_damage;
  run_workers(workers, [&](unsigned number) {
    Worker worker(buffers.data() + number * Worker::memory_bytes(), targets);
    for (size_t i = next++; i < groups.size() && !failed; i = next++) {
      const Damage damage = worker.unpack(groups[i]);
      if (damage.chunk && !failed.exchange(true)) first_damage = damage;
      done += groups[i].end - groups[i].start;
      if (number == 0 && progress) progress(done, stored_bytes);
    }
  });
  if (failed) return first_damage.error();
  return {};
}

}  // namespace hkc::image
