// The part of a file that one rank sees. A *position* counts the bytes of that part, and an *offset* those of
// the file.
#pragma once

#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi {

struct Extent {
  int64_t offset = 0;
  int64_t bytes = 0;

  int64_t end() const { return offset + bytes; }
};

class View {
 public:
  // `tile` repeats from `displacement` on.
  View(int64_t displacement, Datatype& element, Datatype& tile);

  int64_t displacement() const { return displacement_; }
  Datatype& element() const { return *element_; }
  Datatype& tile() const { return *tile_; }
  bool is_empty() const { return tile_->layout.size == 0; }
  // Whether a later position always has a later offset. That need not be so in a file that is only read.
  bool ascends() const { return ascends_; }
  // About how many extents so many bytes take.
  int64_t extents_in(int64_t bytes) const;

  int64_t position_of(MPI_Offset elements) const;
  MPI_Offset elements_in(int64_t position) const;
  int64_t offset_of(int64_t position) const;
  // The bytes from `position` up to the next gap, or up to the position `end`. The view must not be empty.
  Extent extent_at(int64_t position, int64_t end) const;
  // The position of the first element that starts at `offset` or later.
  int64_t position_after(int64_t offset) const;

 private:
  Extent block_at(int64_t position) const;

  int64_t displacement_;
  Ref<Datatype> element_;
  Ref<Datatype> tile_;
  std::vector<int64_t> run_starts_;  // Their positions in the tile.
  int64_t blocks_ = 0;
  bool dense_ = false;
  bool ascends_ = true;
};

}  // namespace hkc::mpi
