#include "src/image/stopped/packer.h"

#include <fcntl.h>
#include <sys/syscall.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "src/sys/futex.h"
#include "src/sys/io.h"
#include "src/sys/syscall.h"

namespace hkc::image {
namespace {

constexpr size_t kBatchBytes = 2 << 20;
constexpr size_t kBatchChunks = 512;
constexpr unsigned kLongestPause = 63;
// A smaller image is quicker through the page cache, where a restart soon after also finds it.
constexpr uint64_t kLargeImageBytes = 32 << 20;
constexpr uint64_t kAllocationStep = 256 << 20;

size_t zstd_context_bytes(const Compression& compression) {
  if (compression.mode == Compression::Mode::none) return 0;
  size_t bytes = 0;
  // zstd picks other parameters for each class of input size.
  for (const size_t input : {16U << 10, 128U << 10, kChunkBytes}) {
    bytes = std::max(bytes, ZSTD_estimateCCtxSize_usingCParams(ZSTD_getCParams(compression.level, input, 0)));
  }
  return round_up_to_page(bytes);
}

}  // namespace

// Gathers chunks into a batch, which is one write. All that it stores is its own copy, so a source that
// changes can't spoil a checksum.
class Packer::Worker {
 public:
  static size_t memory_bytes(const Packer& packer) { return kBatchBytes + kChunkBytes + packer.zstd_bytes_; }

  Worker(Packer& packer, char* memory) : packer_(packer), batch_(memory), scratch_(memory + kBatchBytes) {}

  void take(ChunkRecord& chunk, const Source& source) {
    char* content = batch_ + filled_;
    const char* bytes = reinterpret_cast<const char*>(source.position);
    if (source.fd >= 0) {
      const int failure = sys::read_at(source.fd, content, chunk.size, source.position);
      if (failure != 0) return packer_.failure_.set("can't read a file that belongs in the image", failure);
      bytes = content;
    }
    if (bytes != content && expects_inherited_ && inherits_whole(chunk, bytes)) return;
    gather_pages(chunk, bytes, content);
    if (chunk.pages == 0) return;
    expects_inherited_ = inherits(chunk, content);
    if (expects_inherited_) return;
    chunk.encoding = Encoding::stored;
    chunk.stored_size = chunk.content_size();
    filled_ += chunk.stored_size;
    chunks_[count_++] = &chunk;
    if (count_ == kBatchChunks || filled_ + kChunkBytes > kBatchBytes) write_batch();
  }

  void write_batch() {
    if (count_ == 0) return;
    const size_t size = compress_batch();
    const size_t padded = round_up_to_page(size);
    std::memset(batch_ + size, 0, padded - size);
    chunks_[count_ - 1]->padding = padded - size;
    uint64_t offset = packer_.append(batch_, padded);
    for (ChunkRecord* chunk : std::span(chunks_.data(), count_)) {
      chunk->offset = offset;
      offset += chunk->stored_size;
    }
    count_ = filled_ = 0;
  }

 private:
  // Gives the chunk its hash. The manifest names the base, so it can't come from there.
  bool inherits(ChunkRecord& chunk, const char* content) const {
    chunk.hash = hash_bytes(content, chunk.content_size());
    if (chunk.section == 0 || !std::ranges::binary_search(packer_.inherited_, chunk.hash)) return false;
    chunk.encoding = Encoding::inherited;
    return true;
  }

  // Most of a delta needs no copy. A source that changes meanwhile gets a hash that no base has.
  bool inherits_whole(ChunkRecord& chunk, const char* bytes) const {
    for (uint32_t at = 0; at < chunk.size; at += kPage) {
      if (sys::is_zero(bytes + at, std::min(kPage, chunk.size - at))) return false;
    }
    chunk.pages = ~uint64_t{0} >> (64 - chunk.page_count());
    if (inherits(chunk, bytes)) return true;
    chunk.pages = 0;
    return false;
  }

  static void gather_pages(ChunkRecord& chunk, const char* bytes, char* content) {
    for (uint32_t page = 0; page < chunk.page_count(); ++page) {
      const char* from = bytes + page * kPage;
      const size_t size = std::min(kPage, chunk.size - page * kPage);
      if (sys::is_zero(from, size)) continue;
      chunk.pages |= uint64_t{1} << page;
      if (content != from) std::memmove(content, from, size);
      content += size;
    }
  }

  // In place; returns the batch's new size. In automatic mode it uses only time that it would spend waiting
  // for the disk, which is why that mode is never slower than none.
  size_t compress_batch() {
    const bool always = packer_.compression_.mode == Compression::Mode::fixed;
    bool worthwhile = packer_.compression_.mode == Compression::Mode::automatic && !sits_out();
    const char* from = batch_;
    char* to = batch_;
    for (ChunkRecord* chunk : std::span(chunks_.data(), count_)) {
      const size_t size = chunk->stored_size;
      if (always) {
        compress(*chunk, from, size - 1);
      } else if (worthwhile && packer_.disk_is_busy()) {
        // A small gain would repay neither the cores nor the restart.
        worthwhile = compress(*chunk, from, size - size / 3 - 1);
        pause_ = worthwhile ? pause_ / 2 : std::min(4 * pause_ + 3, kLongestPause);
        batches_to_sit_out_ = worthwhile ? 0 : pause_;
      }
      const char* stored = chunk->encoding == Encoding::zstd ? scratch_ : from;
      if (to != stored) std::memmove(to, stored, chunk->stored_size);
      from += size;
      to += chunk->stored_size;
    }
    return to - batch_;
  }

  // Where cores are short, even a failed try delays another worker, so tries at data that won't shrink grow
  // rare.
  bool sits_out() {
    if (batches_to_sit_out_ == 0) return false;
    --batches_to_sit_out_;
    return true;
  }

  bool compress(ChunkRecord& chunk, const char* content, size_t at_most) {
    if (!zstd_) zstd_ = ZSTD_initStaticCCtx(scratch_ + kChunkBytes, packer_.zstd_bytes_);
    if (!zstd_) return false;
    const size_t size =
        ZSTD_compressCCtx(zstd_, scratch_, at_most, content, chunk.stored_size, packer_.compression_.level);
    if (ZSTD_isError(size)) return false;
    chunk.encoding = Encoding::zstd;
    chunk.stored_size = size;
    chunk.checksum = hash_bytes(scratch_, size).low;
    return true;
  }

  Packer& packer_;
  char* const batch_;
  char* const scratch_;
  ZSTD_CCtx* zstd_ = nullptr;
  std::array<ChunkRecord*, kBatchChunks> chunks_{};
  size_t count_ = 0;
  size_t filled_ = 0;
  bool expects_inherited_ = false;  // The last chunk was.
  unsigned pause_ = 0;
  unsigned batches_to_sit_out_ = 0;
};

Packer::Packer(int fd, Compression compression, std::span<const Hash> inherited, FirstFailure& failure)
    : fd_(fd),
      compression_(compression),
      inherited_(inherited),
      failure_(failure),
      zstd_bytes_(zstd_context_bytes(compression)) {}

void Packer::pack(std::span<ChunkRecord> chunks, std::span<const Source> sources) noexcept {
  uint64_t bytes = 0;
  for (const ChunkRecord& chunk : chunks) bytes += chunk.size;
  bytes_seen_ += bytes;
  if (!large_ && bytes_seen_ >= kLargeImageBytes) {
    large_ = true;
    direct_ = sys::set_direct_io(fd_, true);
  }
  const size_t each = Worker::memory_bytes(*this);
  unsigned workers = workers_for(bytes);
  while (workers > 0 && !buffers_.resize(workers * each)) workers /= 2;
  if (workers == 0) return failure_.set("can't get memory to write the image", ENOMEM);
  // Direct I/O from huge pages needs far fewer segments.
  if (large_) sys::call(SYS_madvise, buffers_.data(), buffers_.size(), MADV_HUGEPAGE);

  std::atomic<size_t> next{0};
  run_workers(workers, [&](unsigned number) {
    Worker worker(*this, buffers_.data() + number * each);
    // Neighbours in memory stay neighbours in the file, so that a restart's workers fill different huge
    // pages.
    constexpr size_t kRun = kBatchBytes / kChunkBytes;
    for (size_t first = 0; (first = next.fetch_add(kRun)) < chunks.size() && !failure_;) {
      for (size_t i = first; i < std::min(first + kRun, chunks.size()); ++i)
        worker.take(chunks[i], sources[i]);
    }
    if (!failure_) worker.write_batch();
  });
}

// ext4 and XFS take direct writes one at a time unless their blocks exist already. Failure does no harm: the
// write itself will tell.
void Packer::allocate_ahead(uint64_t needed) {
  uint64_t allocated = allocated_;
  const uint64_t wanted = needed + std::min(needed, kAllocationStep);
  if (needed <= allocated || !allocated_.compare_exchange_strong(allocated, wanted)) return;
  sys::call(SYS_fallocate, fd_, 0, allocated, wanted - allocated);
}

uint64_t Packer::append(const char* data, uint64_t size) {
  for (uint32_t busy = writing_; busy >= kIoDepth || !writing_.compare_exchange_weak(busy, busy + 1);
       busy = writing_) {
    if (busy >= kIoDepth) sys::futex_wait(writing_, busy);
  }
  const uint64_t offset = end_.fetch_add(size);
  const bool direct = direct_;
  if (direct) allocate_ahead(offset + size);
  int failure = sys::write_at(fd_, data, size, offset);
  if (failure == EINVAL && direct) {
    // This file system wants more alignment than a page.
    direct_ = false;
    sys::set_direct_io(fd_, false);
    failure = sys::write_at(fd_, data, size, offset);
  }
  if (failure == 0 && large_ && !direct) {
    // Keeps dirty pages few, and lets disk_is_busy() see the disk. It reports an I/O error in fsync's place.
    const long synced =
        sys::call(SYS_sync_file_range, fd_, offset, size, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    if (synced == -EIO || synced == -ENOSPC || synced == -EDQUOT) failure = -synced;
  }
  if (failure != 0) failure_.set("can't write the image", failure);
  --writing_;
  sys::futex_wake(writing_, 1);
  return offset;
}

}  // namespace hkc::image
