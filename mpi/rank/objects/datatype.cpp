#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi {
namespace {

void define_basic(void* symbol, const char* name, size_t size, size_t alignment, Element element) {
  auto* type = new Datatype;
  type->layout.runs = {{0, size}};
  type->layout.size = type->layout.upper = type->layout.true_upper = size;
  type->layout.alignment = alignment;
  type->element = element;
  type->committed = true;
  type->name = name;
  type->predefine(symbol);
}

void define_pair(void* symbol, const char* name, MPI_Datatype first, MPI_Datatype second, Element element) {
  auto* type = new Datatype;
  for (Datatype* part : {&object(first), &object(second)}) {
    const ptrdiff_t alignment = part->layout.alignment;
    type->layout.append(part->layout, (type->layout.upper + alignment - 1) / alignment * alignment, 1, 0);
    type->parts.push_back({part, 1});
  }
  type->layout.pad();
  type->element = element;
  type->committed = true;
  type->name = name;
  type->predefine(symbol);
}

void define_marker(void* symbol, const char* name, bool Layout::* bound) {
  auto* type = new Datatype;
  type->layout.*bound = true;
  type->committed = true;
  type->name = name;
  type->predefine(symbol);
}

struct BasicType {
  void* symbol;
  const char* name;
  uint8_t size;
  Element element;
};

}  // namespace

void Layout::add_run(Run run) {
  if (run.stride == static_cast<ptrdiff_t>(run.bytes) || run.repeat == 1)
    run = {run.offset, run.bytes * run.repeat};
  if (!runs.empty() && run.repeat == 1) {
    Run& last = runs.back();
    const ptrdiff_t distance = run.offset - last.offset;
    if (last.repeat == 1 && distance == static_cast<ptrdiff_t>(last.bytes)) {
      last.bytes += run.bytes;
      return;
    }
    if (last.bytes == run.bytes &&
        (last.repeat == 1 || distance == static_cast<ptrdiff_t>(last.repeat) * last.stride)) {
      if (last.repeat++ == 1) last.stride = distance;
      return;
    }
  }
  runs.push_back(run);
}

void Layout::append(const Layout& old, ptrdiff_t offset, size_t count, ptrdiff_t stride) {
  if (count == 0 || old.is_void()) return;
  const ptrdiff_t reach = static_cast<ptrdiff_t>(count - 1) * stride;
  const ptrdiff_t low = offset + std::min<ptrdiff_t>(reach, 0);
  const ptrdiff_t high = offset + std::max<ptrdiff_t>(reach, 0);
  if (is_void() || (old.lower_set && !lower_set)) lower = low + old.lower;
  if (is_void() || (old.upper_set && !upper_set)) upper = high + old.upper;
  if (old.lower_set == lower_set) lower = std::min(lower, low + old.lower);
  if (old.upper_set == upper_set) upper = std::max(upper, high + old.upper);
  lower_set |= old.lower_set;
  upper_set |= old.upper_set;
  if (old.size == 0) return;
  true_lower = size == 0 ? low + old.true_lower : std::min(true_lower, low + old.true_lower);
  true_upper = size == 0 ? high + old.true_upper : std::max(true_upper, high + old.true_upper);
  alignment = std::max(alignment, old.alignment);
  size += count * old.size;

  const Run& only = old.runs[0];
  if (old.runs.size() == 1 && only.repeat == 1)
    return add_run({offset + only.offset, only.bytes, count, stride});
  if (old.runs.size() == 1 && static_cast<ptrdiff_t>(only.repeat) * only.stride == stride)
    return add_run({offset + only.offset, only.bytes, only.repeat * count, only.stride});
  for (size_t item = 0; item < count; ++item) {
    for (Run run : old.runs) {
      run.offset += offset + static_cast<ptrdiff_t>(item) * stride;
      add_run(run);
    }
  }
}

void Layout::resize(ptrdiff_t new_lower, ptrdiff_t new_extent) {
  lower = new_lower;
  upper = new_lower + new_extent;
  lower_set = upper_set = true;
}

void Layout::pad() {
  if (!upper_set) upper += (alignment - extent() % alignment) % alignment;
}

MPI_Count Datatype::elements_in(size_t bytes) const {
  if (layout.size == 0) return 0;
  const size_t whole = bytes / layout.size;
  size_t rest = bytes % layout.size;
  if (parts.empty()) return rest == 0 ? static_cast<MPI_Count>(whole) : -1;
  MPI_Count elements = 0;
  for (const auto& [type, count] : parts) {
    const size_t part_bytes = count * type->layout.size;
    const MPI_Count in_rest = type->elements_in(std::min(rest, part_bytes));
    if (in_rest < 0) return -1;
    elements += in_rest + whole * type->elements_in(part_bytes);
    rest -= std::min(rest, part_bytes);
  }
  return elements;
}

size_t Datatype::bytes_of(MPI_Count elements) const {
  if (layout.size == 0) return 0;
  const MPI_Count in_each = elements_in(layout.size);
  size_t bytes = elements / in_each * layout.size;
  MPI_Count rest = elements % in_each;
  for (const auto& [type, count] : parts) {
    const MPI_Count taken = std::min(rest, type->elements_in(count * type->layout.size));
    bytes += type->bytes_of(taken);
    rest -= taken;
  }
  return bytes;
}

void predefine_datatypes() {
  using enum Element;
  // The sizes are those of x86-64, and of Fortran's default kinds.
#define T(name, size, element) \
  BasicType { MPI_##name, "MPI_" #name, size, element }
  // clang-format off
  const BasicType basics[] = {
      T(CHAR, 1, int8), T(SIGNED_CHAR, 1, int8), T(UNSIGNED_CHAR, 1, uint8), T(BYTE, 1, uint8),
      T(PACKED, 1, none), T(WCHAR, 4, none), T(SHORT, 2, int16), T(UNSIGNED_SHORT, 2, uint16),
      T(INT, 4, int32), T(UNSIGNED, 4, uint32), T(LONG, 8, int64), T(UNSIGNED_LONG, 8, uint64),
      T(LONG_LONG_INT, 8, int64), T(UNSIGNED_LONG_LONG, 8, uint64),
      T(INT8_T, 1, int8), T(INT16_T, 2, int16), T(INT32_T, 4, int32), T(INT64_T, 8, int64),
      T(UINT8_T, 1, uint8), T(UINT16_T, 2, uint16), T(UINT32_T, 4, uint32), T(UINT64_T, 8, uint64),
      T(AINT, 8, int64), T(OFFSET, 8, int64), T(COUNT, 8, int64), T(C_BOOL, 1, uint8), T(CXX_BOOL, 1, uint8),
      T(FLOAT, 4, real4), T(DOUBLE, 8, real8), T(LONG_DOUBLE, 16, real16),
      T(C_COMPLEX, 8, complex8), T(C_DOUBLE_COMPLEX, 16, complex16), T(C_LONG_DOUBLE_COMPLEX, 32, complex32),
      T(CXX_FLOAT_COMPLEX, 8, complex8), T(CXX_DOUBLE_COMPLEX, 16, complex16),
      T(CXX_LONG_DOUBLE_COMPLEX, 32, complex32),
      T(CHARACTER, 1, uint8), T(LOGICAL, 4, int32), T(INTEGER, 4, int32), T(REAL, 4, real4),
      T(DOUBLE_PRECISION, 8, real8), T(COMPLEX, 8, complex8), T(DOUBLE_COMPLEX, 16, complex16),
#define F(symbol, name, size, element) BasicType{&ompi_mpi_##symbol, "MPI_" #name, size, element}
      // mpi.h names these only if Open MPI was built with a Fortran compiler that has them.
      F(logical1, LOGICAL1, 1, int8), F(logical2, LOGICAL2, 2, int16), F(logical4, LOGICAL4, 4, int32),
      F(logical8, LOGICAL8, 8, int64), F(integer1, INTEGER1, 1, int8), F(integer2, INTEGER2, 2, int16),
      F(integer4, INTEGER4, 4, int32), F(integer8, INTEGER8, 8, int64), F(real4, REAL4, 4, real4),
      F(real8, REAL8, 8, real8), F(real16, REAL16, 16, none), F(complex8, COMPLEX8, 8, complex8),
      F(complex16, COMPLEX16, 16, complex16), F(complex32, COMPLEX32, 32, none),
  };
  // clang-format on
#undef T
#undef F
  for (const auto& [symbol, name, size, element] : basics)
    define_basic(symbol, name, size, element >= complex8 || size == 32 ? size / 2 : size, element);

  define_marker(&ompi_mpi_lb, "MPI_LB", &Layout::lower_set);
  define_marker(&ompi_mpi_ub, "MPI_UB", &Layout::upper_set);
  define_pair(MPI_SHORT_INT, "MPI_SHORT_INT", MPI_SHORT, MPI_INT, short_int);
  define_pair(MPI_2INT, "MPI_2INT", MPI_INT, MPI_INT, int_int);
  define_pair(MPI_LONG_INT, "MPI_LONG_INT", MPI_LONG, MPI_INT, long_int);
  define_pair(MPI_FLOAT_INT, "MPI_FLOAT_INT", MPI_FLOAT, MPI_INT, float_int);
  define_pair(MPI_DOUBLE_INT, "MPI_DOUBLE_INT", MPI_DOUBLE, MPI_INT, double_int);
  define_pair(MPI_LONG_DOUBLE_INT, "MPI_LONG_DOUBLE_INT", MPI_LONG_DOUBLE, MPI_INT, long_double_int);
  define_pair(MPI_2INTEGER, "MPI_2INTEGER", MPI_INTEGER, MPI_INTEGER, int_int);
  define_pair(MPI_2REAL, "MPI_2REAL", MPI_REAL, MPI_REAL, float_float);
  define_pair(MPI_2DOUBLE_PRECISION, "MPI_2DOUBLE_PRECISION", MPI_DOUBLE, MPI_DOUBLE, double_double);
  define_pair(MPI_2COMPLEX, "MPI_2COMPLEX", MPI_COMPLEX, MPI_COMPLEX, none);
  define_pair(MPI_2DOUBLE_COMPLEX, "MPI_2DOUBLE_COMPLEX", MPI_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, none);
}

}  // namespace hkc::mpi
