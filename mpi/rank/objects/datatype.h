// Datatypes, as the runs of bytes that they select.
#pragma once

#include <cstddef>
#include <vector>

#include "mpi/rank/objects/attributes.h"

namespace hkc::mpi {

// `repeat` blocks of `bytes`, each `stride` after the last.
struct Run {
  ptrdiff_t offset = 0;
  size_t bytes = 0;
  size_t repeat = 1;
  ptrdiff_t stride = 0;
};

struct Layout {
  std::vector<Run> runs;
  size_t size = 0;
  ptrdiff_t lower = 0;
  ptrdiff_t upper = 0;
  ptrdiff_t true_lower = 0;
  ptrdiff_t true_upper = 0;
  ptrdiff_t alignment = 1;
  // By a resize, MPI_LB or MPI_UB. Then only the bounds that were set count, here and in types made of this.
  bool lower_set = false;
  bool upper_set = false;

  ptrdiff_t extent() const { return upper - lower; }
  // Adds `count` copies of `old`, `stride` apart.
  void append(const Layout& old, ptrdiff_t offset, size_t count, ptrdiff_t stride);
  void resize(ptrdiff_t new_lower, ptrdiff_t new_extent);
  // Rounds the extent up, as a compiler does for a struct.
  void pad();

  // Calls `visit` with the runs of `count` items in a row, until it returns false.
  template <class Visit>
  void for_each_run(size_t count, const Visit& visit) const {
    if (runs.size() == 1 && runs[0].repeat == 1)
      return static_cast<void>(visit(Run{runs[0].offset, size, count, extent()}));
    for (size_t item = 0; item < count && size != 0; ++item) {
      for (Run run : runs) {
        run.offset += static_cast<ptrdiff_t>(item) * extent();
        if (!visit(run)) return;
      }
    }
  }

 private:
  bool is_void() const { return size == 0 && !lower_set && !upper_set; }
  void add_run(Run run);
};

// What a predefined operation sees in a predefined type.
enum class Element : uint8_t {
  none,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  real4,
  real8,
  real16,
  complex8,
  complex16,
  complex32,
  short_int,
  int_int,
  long_int,
  float_int,
  double_int,
  long_double_int,
  float_float,
  double_double,
};

struct Datatype final : Object {
  using Handle = MPI_Datatype;
  Datatype() : Object(Kind::datatype) {}

  struct Part {
    Ref<Datatype> type;
    size_t count;
  };
  // The arguments that made it.
  struct Recipe {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers;
    std::vector<MPI_Aint> addresses;
    std::vector<Ref<Datatype>> types;
  };

  // How many basic elements the first `bytes` of a message hold, or -1 if they end within one.
  MPI_Count elements_in(size_t bytes) const;
  size_t bytes_of(MPI_Count elements) const;

  Layout layout;
  std::vector<Part> parts;  // In the order in which they are sent. Empty in a basic type.
  Recipe recipe;
  Element element = Element::none;
  bool committed = false;
  std::string name;
  Attributes attributes;
};

inline Datatype& object(MPI_Datatype handle) {
  return resolve<Datatype>(handle, Kind::datatype, MPI_ERR_TYPE);
}

void predefine_datatypes();

}  // namespace hkc::mpi
