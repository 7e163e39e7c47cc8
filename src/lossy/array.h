// Arrays that may be stored with an error bound, and the tiles into which they are cut.
//
//   array.h    the array and its tiles
//   section.h  how it lies in an image
//   coder.h    runs hkc-zfp (program/), which alone is linked with zfp, on a batch of tiles
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace hkc::lossy {

enum class Type : uint8_t { float32, float64 };
constexpr Type last_value(Type) { return Type::float64; }
constexpr size_t size_of(Type type) { return type == Type::float32 ? sizeof(float) : sizeof(double); }

// The dimension that varies fastest comes first, and those that are not used are 1.
using Extents = std::array<uint64_t, 4>;
constexpr uint64_t count_of(const Extents& size) { return size[0] * size[1] * size[2] * size[3]; }

inline constexpr uint64_t kMostTileValues = 1 << 18;

struct Array {
  Type type = Type::float32;
  Extents extents{1, 1, 1, 1};
  double bound = 0;

  // `shape` is in C's order. Dimensions of size 1 are dropped. fail()s unless all of it makes sense.
  static Array of(Type type, std::span<const size_t> shape, double bound);

  uint64_t bytes() const { return count_of(extents) * size_of(type); }
  // "float[512][256]".
  std::string declaration() const;
};

// Cuts an array into boxes of at most kMostTileValues, which are coded one by one. They end on the edges of
// zfp's blocks, and are as long as can be in the fastest dimensions, so that each takes few copies to gather.
// This is part of the stored format.
class Tiling {
 public:
  explicit Tiling(const Array& array);

  uint64_t count() const { return count_of(tiles_); }
  Extents extents(uint64_t tile) const;

  // Calls `visit` for each stretch of the tile that is contiguous in the array. All three are in bytes.
  using Visit = std::function<void(uint64_t in_array, uint64_t in_tile, uint64_t size)>;
  void each_run(uint64_t tile, const Visit& visit) const;

 private:
  Extents origin(uint64_t tile) const;

  Array array_;
  Extents full_{};   // Of a tile that the array's end does not cut short.
  Extents tiles_{};  // How many there are along each dimension.
};

}  // namespace hkc::lossy
