#include "src/lossy/array.h"

#include <algorithm>
#include <cmath>

#include "src/base/error.h"

namespace hkc::lossy {
namespace {

constexpr uint64_t kBlockEdge = 4;
// With this many, the list of an array's tiles stays within what the record codec reads.
constexpr uint64_t kMostValues = uint64_t{1} << 36;

}  // namespace

Array Array::of(Type type, std::span<const size_t> shape, double bound) {
  Array array{.type = type, .bound = bound};
  if (shape.empty() || shape.size() > array.extents.size()) fail(error("it must have 1 to 4 dimensions"));
  if (!(bound > 0) || std::isinf(bound)) {
    fail(error("its error bound must be a finite number above 0, not {}", bound)
             .advise("use hkc_protect() to store it exactly"));
  }
  size_t used = 0;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    if (*size == 0) fail(error("one of its dimensions is 0"));
    if (*size > kMostValues / count_of(array.extents)) fail(error("it has more than 2^36 elements"));
    if (*size > 1) array.extents[used++] = *size;
  }
  return array;
}

std::string Array::declaration() const {
  std::string text = type == Type::float32 ? "float" : "double";
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (extents[axis] > 1 || axis == 0) text += fmt::format("[{}]", extents[axis]);
  }
  return text;
}

Tiling::Tiling(const Array& array) : array_(array) {
  for (size_t axis = 0; axis < full_.size(); ++axis) full_[axis] = std::min(array.extents[axis], kBlockEdge);
  for (size_t axis = 0; axis < full_.size(); ++axis) {
    const uint64_t room = kMostTileValues / (count_of(full_) / full_[axis]);
    if (array.extents[axis] > room) {
      full_[axis] = room / kBlockEdge * kBlockEdge;
      break;
    }
    full_[axis] = array.extents[axis];
  }
  for (size_t axis = 0; axis < full_.size(); ++axis)
    tiles_[axis] = (array.extents[axis] + full_[axis] - 1) / full_[axis];
}

Extents Tiling::origin(uint64_t tile) const {
  Extents corner{};
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    corner[axis] = tile % tiles_[axis] * full_[axis];
    tile /= tiles_[axis];
  }
  return corner;
}

Extents Tiling::extents(uint64_t tile) const {
  Extents size = origin(tile);
  for (size_t axis = 0; axis < size.size(); ++axis)
    size[axis] = std::min(full_[axis], array_.extents[axis] - size[axis]);
  return size;
}

void Tiling::each_run(uint64_t tile, const Visit& visit) const {
  const Extents corner = origin(tile);
  const Extents size = extents(tile);
  // A run covers the fastest dimensions, up to the first in which the tile is not the whole array.
  uint64_t run = 1;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    run *= size[axis];
    if (size[axis] != array_.extents[axis]) break;
  }
  const uint64_t width = size_of(array_.type);
  for (uint64_t in_tile = 0; in_tile < count_of(size); in_tile += run) {
    uint64_t in_array = 0;
    uint64_t stride = 1;
    uint64_t rest = in_tile;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      in_array += (corner[axis] + rest % size[axis]) * stride;
      rest /= size[axis];
      stride *= array_.extents[axis];
    }
    visit(in_array * width, in_tile * width, run * width);
  }
}

}  // namespace hkc::lossy
