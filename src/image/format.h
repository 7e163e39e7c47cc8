// Format 1, as it lies on disk; docs/internals/image-format.md describes it. Released: never change a record
// or lower a limit.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/base/hash.h"
#include "src/image/manifest.h"

namespace hkc::image {

inline constexpr std::array<char, 8> kMagic{'\x89', 'H', 'K', 'C', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kFormat = 1;
inline constexpr std::string_view kExtension = ".hkc";
inline constexpr std::string_view kManifestSection = "manifest";  // Always the first section.

inline constexpr uint32_t kPage = 4096;
inline constexpr uint32_t kChunkBytes = 64 * kPage;

inline constexpr uint64_t kMaxSections = 1 << 16;
inline constexpr uint64_t kMaxExtents = 1 << 26;
inline constexpr uint64_t kMaxChunks = 1 << 26;
inline constexpr uint64_t kMaxRawBytes = uint64_t{1} << 50;
inline constexpr uint64_t kMaxBlobBytes = 1 << 30;
inline constexpr uint64_t kMaxManifestBytes = 16 << 20;
inline constexpr size_t kMaxBases = 100;

struct TableRecord {
  uint64_t count;
  Hash hash;
};

struct Header {
  std::array<char, 8> magic;
  uint32_t format;
  uint32_t flags;  // None is defined.
  uint64_t sequence;
  uint64_t index_offset;  // The three tables follow each other from here to the end of the file.
  TableRecord sections;
  TableRecord extents;
  TableRecord chunks;
  Timing timing;
  std::array<char, 3952> unused;
  Hash hash;

  Hash computed_hash() const { return hash_bytes(this, offsetof(Header, hash)); }
};

struct SectionRecord {
  std::array<char, 48> text;  // Padded with at least one zero.

  std::string_view name() const { return text.data(); }
};

struct ExtentRecord {
  uint64_t address;
  uint64_t size;
  uint64_t section;
};

enum class Encoding : uint16_t { unset = 0, stored = 1, zstd = 2, inherited = 3 };

// Up to 64 pages, counted from `address`; the last may be short. Its content is those of them that are not
// all zeros, back to back.
struct ChunkRecord {
  uint64_t address;
  uint64_t pages;  // Bit i: page i is in the content.
  Hash hash;       // Of the content.
  uint64_t offset;
  uint64_t checksum;  // For zstd: the low half of the hash of the stored bytes.
  uint32_t size;
  uint32_t stored_size;
  uint32_t section;
  uint16_t padding;  // Zeros that follow the stored bytes.
  Encoding encoding;

  uint32_t page_count() const { return (size + kPage - 1) / kPage; }
  uint32_t content_size() const {
    const bool has_last_page = (pages >> (page_count() - 1)) & 1;
    return std::popcount(pages) * kPage - (has_last_page ? page_count() * kPage - size : 0);
  }
  uint64_t file_end() const { return offset + stored_size + padding; }
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == kPage && sizeof(SectionRecord) == 48);
static_assert(sizeof(ExtentRecord) == 24 && sizeof(ChunkRecord) == 64);

constexpr uint64_t round_up_to_page(uint64_t size) { return (size + kPage - 1) / kPage * kPage; }

}  // namespace hkc::image
