// Files on their way between levels. Every byte is checked as it is read, so damage never spreads to a copy.
// All of these fail().
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/base/file.h"
#include "src/image/format.h"
#include "src/image/stopped/pending_file.h"
#include "src/sys/mapped_vector.h"

namespace hkc::store {

// The most that one message carries, and the unit of a parity piece's hash.
inline constexpr uint64_t kBlockBytes = 1 << 20;

// The hash of a piece of parity, which grows block by block.
inline Hash extend_hash(const Hash& so_far, const char* block, uint64_t size) {
  return hash_bytes(block, size, so_far.low);
}

class Source {
 public:
  static Source image(const std::string& path, const Hash& id, bool any_owner = true);
  static Source parity(const std::string& path);

  uint64_t size() const { return size_; }

 private:
  friend class Stream;
  Source(std::string path, Fd file);

  std::string path_;
  Fd file_;
  uint64_t size_ = 0;
  std::vector<image::ChunkRecord> chunks_;  // Those with stored bytes, by offset.
};

// Reads part of a file from start to end.
class Stream {
 public:
  // `offset` and `block` are multiples of the page size. Parity is checked against `hash` when it ends.
  Stream(const Source& source, uint64_t offset, uint64_t size, uint64_t block, std::optional<Hash> hash = {});

  // The next block, aligned to a page. If it is the last, the caller may pad it to a whole block.
  std::span<char> next();

 private:
  void fill(uint64_t end);

  const Source& source_;
  const uint64_t end_;
  const uint64_t block_;
  const std::optional<Hash> expected_;
  Hash hash_;
  sys::MappedVector<char> buffer_;
  uint64_t start_;  // Of the buffer, in the file.
  uint64_t held_ = 0;
  uint64_t given_ = 0;
  std::vector<image::ChunkRecord>::const_iterator unchecked_;
};

// A new file, which has no name until it is whole and synced.
class Sink {
 public:
  Sink(const std::string& folder, const std::string& name, uint64_t size);

  void write(uint64_t offset, const char* data, uint64_t size);
  // False if the name is taken, unless the old file is to be replaced.
  bool publish(bool replace);

 private:
  std::string name_;
  std::string path_;
  image::PendingFile file_;
  bool direct_ = false;
};

// Checks every byte of one file. A delta's bases need not be there.
void verify_image(const std::string& path, const Hash& id);

}  // namespace hkc::store
