#include "mpi/rank/io/view.h"

#include <cstdlib>

namespace hkc::mpi {

View::View(int64_t displacement, Datatype& element, Datatype& tile)
    : displacement_(displacement), element_(&element), tile_(&tile) {
  const Layout& layout = tile.layout;
  require(displacement >= 0, MPI_ERR_ARG, "the displacement is negative");
  require(element.layout.size != 0 ? layout.size % element.layout.size == 0 : is_empty(), MPI_ERR_TYPE,
          "the filetype is not made of whole etypes");
  require(is_empty() || (displacement + layout.true_lower >= 0 && layout.extent() >= 0), MPI_ERR_TYPE,
          "the filetype reaches before the start of the file");
  int64_t position = 0;
  int64_t reached = layout.true_lower;
  for (const Run& run : layout.runs) {
    const auto bytes = static_cast<int64_t>(run.bytes);
    const auto repeat = static_cast<int64_t>(run.repeat);
    run_starts_.push_back(std::exchange(position, position + bytes * repeat));
    blocks_ += repeat;
    ascends_ &= run.offset >= reached && (repeat == 1 || run.stride >= bytes);
    reached = run.offset + (repeat - 1) * run.stride + bytes;
  }
  ascends_ &= reached <= layout.true_lower + layout.extent();
  dense_ = blocks_ == 1 && position == layout.extent();
}

int64_t View::extents_in(int64_t bytes) const {
  if (bytes == 0) return 0;
  return dense_ ? 1 : 1 + (bytes - 1) / (static_cast<int64_t>(tile_->layout.size) / blocks_);
}

int64_t View::position_of(MPI_Offset elements) const {
  int64_t position = 0;
  require(!__builtin_mul_overflow(elements, element_->layout.size, &position), MPI_ERR_ARG,
          "the offset is too large");
  return position;
}

MPI_Offset View::elements_in(int64_t position) const {
  return element_->layout.size == 0 ? 0 : position / static_cast<int64_t>(element_->layout.size);
}

Extent View::block_at(int64_t position) const {
  const Layout& layout = tile_->layout;
  const auto [tiles, in_tile] = std::lldiv(position, static_cast<int64_t>(layout.size));
  const size_t index = std::ranges::upper_bound(run_starts_, in_tile) - run_starts_.begin() - 1;
  const Run& run = layout.runs[index];
  const auto bytes = static_cast<int64_t>(run.bytes);
  const auto [blocks, in_block] = std::lldiv(in_tile - run_starts_[index], bytes);
  return {displacement_ + tiles * layout.extent() + run.offset + blocks * run.stride + in_block,
          bytes - in_block};
}

int64_t View::offset_of(int64_t position) const {
  return is_empty() ? displacement_ : block_at(position).offset;
}

Extent View::extent_at(int64_t position, int64_t end) const {
  const Extent block = block_at(position);
  return {block.offset, dense_ ? end - position : std::min(block.bytes, end - position)};
}

int64_t View::position_after(int64_t offset) const {
  const Layout& layout = tile_->layout;
  if (is_empty() || layout.extent() == 0) return 0;
  const int64_t tiles =
      std::max<int64_t>(offset - displacement_ - layout.true_lower, 0) / layout.extent() + 1;
  MPI_Offset low = 0;
  for (MPI_Offset high = elements_in(tiles * static_cast<int64_t>(layout.size)); low < high;) {
    const MPI_Offset middle = low + (high - low) / 2;
    offset_of(position_of(middle)) < offset ? low = middle + 1 : high = middle;
  }
  return position_of(low);
}

}  // namespace hkc::mpi
