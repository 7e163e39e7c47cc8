// The fatbin container: one piece of source, compiled for several targets. docs/internals/reading-ptx.md has
// the layout.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ptx-inject/fatbin/target.h"
#include "src/base/error.h"

namespace hkc::ptx {

struct Entry {
  enum class Kind : uint8_t { ptx, cubin, lto, other };
  enum class Packing : uint8_t { plain, zstd, lz4, unreadable };

  Kind kind = Kind::other;
  Packing packing = Packing::plain;
  Target target;
  // Of a cubin whose payload has been dropped: the SM of the PTX that it was assembled from, if known.
  unsigned source_sm = 0;
  uint64_t offset = 0;    // Of the entry in the input, for messages.
  uint64_t raw_size = 0;  // Of a compressed payload, once unpacked.
  std::string options;    // For ptxas, in a PTX entry.
  bool options_known = true;
  bool is_bare = false;       // A cubin that came in no fatbin.
  bool names_source = false;  // As nvcc's do under -lineinfo.
  std::string_view payload;
  std::shared_ptr<const std::string> storage;  // If set, holds the payload.
};

struct Fatbin {
  std::vector<Entry> entries;
  uint64_t size = 0;  // With its header.
};

bool is_fatbin(std::string_view bytes);

// Reads the headers of the fatbin that `bytes` starts with; payloads are views of `bytes`. An error starts
// with "byte N: ", counting from `origin`.
Result<Fatbin> read_fatbin(std::string_view bytes, uint64_t origin = 0);

// The payload, decompressed; PTX without its padding.
Result<std::string> unpack(const Entry& entry);

}  // namespace hkc::ptx
