// A lossy array as a section of an image; docs/internals/image-format.md describes it. All of this fail()s on
// an error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "src/image/reader.h"
#include "src/image/writer.h"
#include "src/lossy/array.h"

namespace hkc::lossy {

struct StoredArray {
  Array array;
  std::vector<uint32_t> tile_bytes;
};

// Moves `size` bytes between the array, from `offset` on, and `memory`.
using Copy = std::function<void(uint64_t offset, uint64_t size, char* memory)>;

void save(image::Writer& writer, const std::string& name, const Array& array, const Copy& copy_out);

// No value if the section holds anything else.
std::optional<StoredArray> find_array(const image::Reader& reader, const image::Section& section);

void load(const image::Reader& reader, const std::string& name, const StoredArray& stored,
          const Copy& copy_in);

}  // namespace hkc::lossy
