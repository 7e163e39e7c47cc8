// Making datatypes, asking about them, and packing.
#include <climits>
#include <map>

#include "mpi/rank/data/buffer.h"
#include "mpi/rank/data/external32.h"

namespace hkc::mpi {
namespace {

class TypeMaker {
 public:
  explicit TypeMaker(int combiner) : made_(new Datatype) { made_->recipe.combiner = combiner; }

  // These note the arguments, for MPI_Type_get_contents.
  TypeMaker& given(int number) { return given(&number, 1); }
  TypeMaker& given(MPI_Aint address) { return given(&address, 1); }
  TypeMaker& given(MPI_Datatype type) { return given(&type, 1); }
  template <class T>
  TypeMaker& given(const T* list, int count) {
    require(count >= 0, MPI_ERR_COUNT, "the count is negative");
    for (const T& each : take_list(list, count)) note(each);
    return *this;
  }

  Layout& layout() { return made_->layout; }

  // `repeat` blocks of `length` items.
  TypeMaker& add(MPI_Datatype type, MPI_Aint offset, int length, int repeat = 1, MPI_Aint stride = 0) {
    require(length >= 0 && repeat >= 0, MPI_ERR_COUNT, "a count is negative");
    const Layout& item = object(type).layout;
    if (repeat == 1) {
      layout().append(item, offset, length, item.extent());
    } else {
      Layout block;
      block.append(item, 0, length, item.extent());
      layout().append(block, offset, repeat, stride);
    }
    return holds(type, static_cast<size_t>(length) * repeat);
  }

  // A part of an array, whose extent is that of the whole.
  TypeMaker& become(Layout whole, MPI_Datatype type) {
    layout() = std::move(whole);
    return holds(type, object(type).layout.size == 0 ? 0 : layout().size / object(type).layout.size);
  }

  MPI_Datatype finish() {
    layout().pad();
    return share(*made_);
  }

 private:
  void note(int number) { made_->recipe.integers.push_back(number); }
  void note(MPI_Aint address) { made_->recipe.addresses.push_back(address); }
  void note(MPI_Datatype type) { made_->recipe.types.emplace_back(&object(type)); }

  TypeMaker& holds(MPI_Datatype type, size_t count) {
    std::vector<Datatype::Part>& parts = made_->parts;
    if (parts.empty() || parts.back().type.get() != &object(type)) parts.push_back({&object(type), 0});
    parts.back().count += count;
    return *this;
  }

  Ref<Datatype> made_;
};

MPI_Aint extent_of(MPI_Datatype type) { return object(type).layout.extent(); }

// Builds an array's layout from its innermost dimension out. `select(axis, row, inner)` adds to `row` what is
// wanted of that dimension.
template <class Select>
Layout array_layout(int axes, const int* sizes, int order, MPI_Datatype type, const Select& select) {
  require(axes > 0 && (order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN), MPI_ERR_ARG,
          "no such order or shape");
  Layout inner = object(type).layout;
  for (int step = 0; step < axes; ++step) {
    const int axis = order == MPI_ORDER_C ? axes - 1 - step : step;
    Layout row;
    select(axis, row, inner);
    row.resize(0, sizes[axis] * inner.extent());
    inner = std::move(row);
  }
  return inner;
}

int block_length(int distribution, int argument, int size, int processes) {
  if (distribution == MPI_DISTRIBUTE_NONE) return size;
  if (argument != MPI_DISTRIBUTE_DFLT_DARG) return argument;
  return distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + processes - 1) / processes;
}

// The app must free it, so it is one of its own.
MPI_Datatype share_copy(Datatype& type) {
  if (type.predefined()) return share(type);
  auto* copy = new Datatype;
  copy->layout = type.layout;
  copy->parts = type.parts;
  copy->recipe = type.recipe;
  copy->committed = type.committed;
  return share(*copy);
}

struct FortranKind {
  int precision;
  int range;
  MPI_Datatype type;
};

// The first kind with that precision and range. The same arguments give the same type, which is never freed.
MPI_Datatype type_of_kind(int combiner, const std::vector<int>& arguments,
                          std::initializer_list<FortranKind> kinds) {
  static auto& made = *new std::map<std::pair<int, std::vector<int>>, Object*>;
  const int precision = arguments.size() == 2 ? arguments.front() : MPI_UNDEFINED;
  const int range = arguments.back();
  const auto* kind = std::ranges::find_if(
      kinds, [&](const FortranKind& each) { return precision <= each.precision && range <= each.range; });
  require(kind != kinds.end() && (precision != MPI_UNDEFINED || range != MPI_UNDEFINED), MPI_ERR_ARG,
          "no kind has that precision and range");
  Object*& cell = made[{combiner, arguments}];
  if (cell == nullptr) {
    auto* type = new Datatype;
    type->layout = object(kind->type).layout;
    type->element = object(kind->type).element;
    type->recipe = {combiner, arguments};
    type->committed = true;
    type->predefine(static_cast<void*>(&cell));
  }
  return static_cast<MPI_Datatype>(cell->handle);
}

void check_external(const char* representation, MPI_Datatype type) {
  require(representation != nullptr && std::string_view(representation) == external32::kName,
          MPI_ERR_UNSUPPORTED_DATAREP, "the representation is not external32");
  external32::check(object(type));
}

template <class Size>
Buffer packed_part(const void* whole, Size size, Size* position, size_t bytes) {
  require(*position >= 0 && *position <= size && bytes <= static_cast<size_t>(size - *position),
          MPI_ERR_TRUNCATE, "the packed buffer is too short");
  return Buffer::of(static_cast<const char*>(whole) + std::exchange(*position, *position + bytes), bytes,
                    MPI_BYTE);
}

}  // namespace

void api::Type_contiguous(int count, MPI_Datatype old, MPI_Datatype* made) {
  *made = TypeMaker(MPI_COMBINER_CONTIGUOUS).given(count).given(old).add(old, 0, count).finish();
}

void api::Type_vector(int count, int length, int stride, MPI_Datatype old, MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_VECTOR);
  maker.given(count).given(length).given(stride).given(old);
  *made = maker.add(old, 0, length, count, stride * extent_of(old)).finish();
}

void api::Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype old, MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_HVECTOR);
  maker.given(count).given(length).given(stride).given(old);
  *made = maker.add(old, 0, length, count, stride).finish();
}

void api::Type_indexed(int count, const int lengths[], const int places[], MPI_Datatype old,
                       MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_INDEXED);
  maker.given(count).given(lengths, count).given(places, count).given(old);
  for (int block = 0; block < count; ++block) maker.add(old, places[block] * extent_of(old), lengths[block]);
  *made = maker.finish();
}

void api::Type_create_hindexed(int count, const int lengths[], const MPI_Aint offsets[], MPI_Datatype old,
                               MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_HINDEXED);
  maker.given(count).given(lengths, count).given(offsets, count).given(old);
  for (int block = 0; block < count; ++block) maker.add(old, offsets[block], lengths[block]);
  *made = maker.finish();
}

void api::Type_create_indexed_block(int count, int length, const int places[], MPI_Datatype old,
                                    MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_INDEXED_BLOCK);
  maker.given(count).given(length).given(places, count).given(old);
  for (int block = 0; block < count; ++block) maker.add(old, places[block] * extent_of(old), length);
  *made = maker.finish();
}

void api::Type_create_hindexed_block(int count, int length, const MPI_Aint offsets[], MPI_Datatype old,
                                     MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_HINDEXED_BLOCK);
  maker.given(count).given(length).given(offsets, count).given(old);
  for (int block = 0; block < count; ++block) maker.add(old, offsets[block], length);
  *made = maker.finish();
}

void api::Type_create_struct(int count, const int lengths[], const MPI_Aint offsets[],
                             const MPI_Datatype types[], MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_STRUCT);
  maker.given(count).given(lengths, count).given(offsets, count).given(types, count);
  for (int block = 0; block < count; ++block) maker.add(types[block], offsets[block], lengths[block]);
  *made = maker.finish();
}

void api::Type_create_subarray(int axes, const int sizes[], const int lengths[], const int starts[],
                               int order, MPI_Datatype old, MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_SUBARRAY);
  maker.given(axes).given(sizes, axes).given(lengths, axes).given(starts, axes).given(order).given(old);
  const auto select = [&](int axis, Layout& row, const Layout& inner) {
    require(lengths[axis] >= 0 && starts[axis] >= 0 && starts[axis] <= sizes[axis] - lengths[axis],
            MPI_ERR_ARG, "the subarray lies outside the array");
    row.append(inner, starts[axis] * inner.extent(), lengths[axis], inner.extent());
  };
  *made = maker.become(array_layout(axes, sizes, order, old, select), old).finish();
}

void api::Type_create_darray(int size, int rank, int axes, const int sizes[], const int distributions[],
                             const int arguments[], const int processes[], int order, MPI_Datatype old,
                             MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_DARRAY);
  maker.given(size)
      .given(rank)
      .given(axes)
      .given(sizes, axes)
      .given(distributions, axes)
      .given(arguments, axes);
  maker.given(processes, axes).given(order).given(old);
  std::vector<int64_t> coordinates(axes);
  for (int axis = axes - 1, rest = rank; axis >= 0; rest /= processes[axis--]) {
    require(processes[axis] > 0 && rest >= 0, MPI_ERR_ARG, "the grid of processes is empty");
    coordinates[axis] = rest % processes[axis];
  }
  const auto select = [&](int axis, Layout& row, const Layout& inner) {
    const int64_t length = block_length(distributions[axis], arguments[axis], sizes[axis], processes[axis]);
    require(length > 0, MPI_ERR_ARG, "a block is empty");
    for (int64_t start = coordinates[axis] * length; start < sizes[axis]; start += length * processes[axis])
      row.append(inner, start * inner.extent(), std::min(length, sizes[axis] - start), inner.extent());
  };
  *made = maker.become(array_layout(axes, sizes, order, old, select), old).finish();
}

void api::Type_create_resized(MPI_Datatype old, MPI_Aint lower, MPI_Aint extent, MPI_Datatype* made) {
  TypeMaker maker(MPI_COMBINER_RESIZED);
  maker.given(lower).given(extent).given(old).add(old, 0, 1).layout().resize(lower, extent);
  *made = maker.finish();
}

void api::Type_dup(MPI_Datatype old, MPI_Datatype* made) {
  *made = TypeMaker(MPI_COMBINER_DUP).given(old).add(old, 0, 1).finish();
  object(*made).committed = object(old).committed;
  object(*made).element = object(old).element;
  object(*made).attributes.inherit(old, object(old).attributes);
}

void api::Type_create_f90_integer(int range, MPI_Datatype* made) {
  *made = type_of_kind(MPI_COMBINER_F90_INTEGER, {range},
                       {{0, 2, MPI_INT8_T}, {0, 4, MPI_INT16_T}, {0, 9, MPI_INT32_T}, {0, 18, MPI_INT64_T}});
}

void api::Type_create_f90_real(int precision, int range, MPI_Datatype* made) {
  *made = type_of_kind(MPI_COMBINER_F90_REAL, {precision, range},
                       {{6, 37, MPI_FLOAT}, {15, 307, MPI_DOUBLE}, {18, 4931, MPI_LONG_DOUBLE}});
}

void api::Type_create_f90_complex(int precision, int range, MPI_Datatype* made) {
  *made = type_of_kind(
      MPI_COMBINER_F90_COMPLEX, {precision, range},
      {{6, 37, MPI_C_COMPLEX}, {15, 307, MPI_C_DOUBLE_COMPLEX}, {18, 4931, MPI_C_LONG_DOUBLE_COMPLEX}});
}

void api::Type_commit(MPI_Datatype* type) { object(*type).committed = true; }

void api::Type_free(MPI_Datatype* type) {
  require(!object(*type).predefined(), MPI_ERR_TYPE, "a predefined datatype can't be freed");
  object(*type).attributes.remove_all(*type);
  unshare(object(std::exchange(*type, MPI_DATATYPE_NULL)));
}

void api::Type_size_x(MPI_Datatype type, MPI_Count* size) { *size = object(type).layout.size; }

void api::Type_size(MPI_Datatype type, int* size) {
  *size = object(type).layout.size > INT_MAX ? MPI_UNDEFINED : static_cast<int>(object(type).layout.size);
}

void api::Type_get_extent(MPI_Datatype type, MPI_Aint* lower, MPI_Aint* extent) {
  *lower = object(type).layout.lower;
  *extent = extent_of(type);
}

void api::Type_get_extent_x(MPI_Datatype type, MPI_Count* lower, MPI_Count* extent) {
  *lower = object(type).layout.lower;
  *extent = extent_of(type);
}

void api::Type_get_true_extent(MPI_Datatype type, MPI_Aint* lower, MPI_Aint* extent) {
  *lower = object(type).layout.true_lower;
  *extent = object(type).layout.true_upper - *lower;
}

void api::Type_get_true_extent_x(MPI_Datatype type, MPI_Count* lower, MPI_Count* extent) {
  *lower = object(type).layout.true_lower;
  *extent = object(type).layout.true_upper - *lower;
}

void api::Type_get_envelope(MPI_Datatype type, int* integers, int* addresses, int* types, int* combiner) {
  const Datatype::Recipe& recipe = object(type).recipe;
  *integers = static_cast<int>(recipe.integers.size());
  *addresses = static_cast<int>(recipe.addresses.size());
  *types = static_cast<int>(recipe.types.size());
  *combiner = recipe.combiner;
}

void api::Type_get_contents(MPI_Datatype type, int integer_room, int address_room, int type_room,
                            int integers[], MPI_Aint addresses[], MPI_Datatype types[]) {
  const Datatype::Recipe& recipe = object(type).recipe;
  require(recipe.combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE, "a named datatype has no contents");
  give_list(recipe.integers, integer_room, integers);
  give_list(recipe.addresses, address_room, addresses);
  for (int index = 0; index < type_room && index < std::ssize(recipe.types); ++index)
    types[index] = share_copy(*recipe.types[index]);
}

void api::Type_match_size(int kind, int size, MPI_Datatype* type) {
  const std::pair<int, MPI_Datatype> choices[] = {{MPI_TYPECLASS_INTEGER, MPI_INT8_T},
                                                  {MPI_TYPECLASS_INTEGER, MPI_INT16_T},
                                                  {MPI_TYPECLASS_INTEGER, MPI_INT32_T},
                                                  {MPI_TYPECLASS_INTEGER, MPI_INT64_T},
                                                  {MPI_TYPECLASS_REAL, MPI_FLOAT},
                                                  {MPI_TYPECLASS_REAL, MPI_DOUBLE},
                                                  {MPI_TYPECLASS_REAL, MPI_LONG_DOUBLE},
                                                  {MPI_TYPECLASS_COMPLEX, MPI_COMPLEX},
                                                  {MPI_TYPECLASS_COMPLEX, MPI_DOUBLE_COMPLEX}};
  for (const auto& [its_kind, choice] : choices) {
    if (its_kind == kind && extent_of(choice) == size) return static_cast<void>(*type = choice);
  }
  fault(MPI_ERR_ARG, "no datatype has that size");
}

void api::Get_address(const void* location, MPI_Aint* address) {
  *address = reinterpret_cast<MPI_Aint>(location);
}

void api::Pack(const void* in, int count, MPI_Datatype type, void* out, int size, int* position, MPI_Comm) {
  const Buffer data = Buffer::of(in, count, type);
  data.copy_to(packed_part(out, size, position, data.bytes()));
}

void api::Unpack(const void* in, int size, int* position, void* out, int count, MPI_Datatype type, MPI_Comm) {
  const Buffer data = Buffer::of(out, count, type);
  packed_part(in, size, position, data.bytes()).copy_to(data);
}

void api::Pack_external(const char representation[], const void* in, int count, MPI_Datatype type, void* out,
                        MPI_Aint size, MPI_Aint* position) {
  check_external(representation, type);
  const Buffer data = Buffer::of(in, count, type);
  std::string bytes(data.bytes(), 0);
  data.pack(bytes.data());
  external32::encode(bytes.data(), bytes.size(), object(type));
  packed_part(out, size, position, bytes.size()).unpack(bytes.data(), bytes.size());
}

void api::Unpack_external(const char representation[], const void* in, MPI_Aint size, MPI_Aint* position,
                          void* out, int count, MPI_Datatype type) {
  check_external(representation, type);
  const Buffer data = Buffer::of(out, count, type);
  std::string bytes(data.bytes(), 0);
  packed_part(in, size, position, bytes.size()).pack(bytes.data());
  external32::decode(bytes.data(), bytes.size(), object(type));
  data.unpack(bytes.data(), bytes.size());
}

void api::Pack_external_size(const char representation[], int count, MPI_Datatype type, MPI_Aint* size) {
  check_external(representation, type);
  require(count >= 0, MPI_ERR_COUNT, "the count is negative");
  *size = static_cast<MPI_Aint>(count * object(type).layout.size);
}

void api::Pack_size(int count, MPI_Datatype type, MPI_Comm, int* size) {
  require(count >= 0 && count * object(type).layout.size <= INT_MAX, MPI_ERR_COUNT,
          "the size does not fit an int");
  *size = static_cast<int>(count * object(type).layout.size);
}

}  // namespace hkc::mpi
