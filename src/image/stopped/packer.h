// Turns chunks of memory or files into the data part of an image, on all allowed cores.
#pragma once

#include <atomic>
#include <span>

#include "src/base/settings/settings.h"
#include "src/image/format.h"
#include "src/image/stopped/parallel.h"
#include "src/sys/futex.h"
#include "src/sys/mapped_vector.h"

namespace hkc::image {

// Where a chunk's bytes are: at an offset of `fd`, or without one at an address.
struct Source {
  int fd = -1;
  uint64_t position = 0;
};

class Packer {
 public:
  // `inherited` holds, sorted, the hashes that the image's base has.
  Packer(int fd, Compression compression, std::span<const Hash> inherited, FirstFailure& failure);

  // Appends the chunks to the file, and fills in each record past its section, address and size. A chunk of
  // zeros is left with no pages.
  void pack(std::span<ChunkRecord> chunks, std::span<const Source> sources) noexcept;

  // A multiple of the page size.
  uint64_t end() const { return end_; }
  const sys::MappedVector<char>& memory() const { return buffers_; }

 private:
  class Worker;

  bool disk_is_busy() const { return writing_.load(std::memory_order_relaxed) >= kIoDepth; }
  // Returns the offset.
  uint64_t append(const char* data, uint64_t size);
  void allocate_ahead(uint64_t needed);

  const int fd_;
  const Compression compression_;
  const std::span<const Hash> inherited_;
  FirstFailure& failure_;
  const size_t zstd_bytes_;
  sys::MappedVector<char> buffers_;
  uint64_t bytes_seen_ = 0;
  bool large_ = false;
  std::atomic<bool> direct_{false};
  sys::Futex writing_{0};
  std::atomic<uint64_t> end_{sizeof(Header)};
  std::atomic<uint64_t> allocated_{0};
};

}  // namespace hkc::image
