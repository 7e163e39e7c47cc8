// The calls that C lacks, or whose arguments mean something else in Fortran.
#include "mpi/rank/objects/datatype.h"
#include "mpi/rank/objects/numbers.h"

namespace hkc::mpi {
namespace {

// Fortran counts from 1, also in what a failed call gives.
template <class Call>
void with_indices(const int* count, int* indices, const Call& call) {
  const auto shift = [&] {
    for (int each = 0; each < *count; ++each) indices[each] += indices[each] != MPI_UNDEFINED;
  };
  try {
    call();
  } catch (const Fault&) {
    shift();
    throw;
  }
  shift();
}

constexpr int kOneIndex = 1;

std::vector<MPI_Aint> widened(const int* offsets, int count) {
  const std::vector<int> given = take_list(offsets, count);
  return {given.begin(), given.end()};
}

}  // namespace

void fortran::Init() { api::Init(nullptr, nullptr); }
void fortran::Init_thread(int required, int* provided) {
  api::Init_thread(nullptr, nullptr, required, provided);
}

void fortran::Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  with_indices(&kOneIndex, index, [&] { api::Waitany(count, requests, index, status); });
}

void fortran::Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  with_indices(&kOneIndex, index, [&] { api::Testany(count, requests, index, flag, status); });
}

void fortran::Waitsome(int count, MPI_Request requests[], int* found, int indices[], MPI_Status statuses[]) {
  *found = 0;
  with_indices(found, indices, [&] { api::Waitsome(count, requests, found, indices, statuses); });
}

void fortran::Testsome(int count, MPI_Request requests[], int* found, int indices[], MPI_Status statuses[]) {
  *found = 0;
  with_indices(found, indices, [&] { api::Testsome(count, requests, found, indices, statuses); });
}

// Fortran passes the buffer itself, which has no use for its address.
void fortran::Buffer_detach(void* unused, int* size) {
  api::Buffer_detach(static_cast<void*>(&unused), size);
}

void fortran::Alloc_mem_cptr(MPI_Aint size, MPI_Info info, void* result) {
  api::Alloc_mem(size, info, result);
}

void fortran::Win_allocate_cptr(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void* base,
                                MPI_Win* win) {
  api::Win_allocate(size, unit, info, comm, base, win);
}

void fortran::Win_allocate_shared_cptr(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void* base,
                                       MPI_Win* win) {
  api::Win_allocate_shared(size, unit, info, comm, base, win);
}

void fortran::Win_shared_query_cptr(MPI_Win win, int rank, MPI_Aint* size, int* unit, void* base) {
  api::Win_shared_query(win, rank, size, unit, base);
}

MPI_Aint fortran::Aint_add(MPI_Aint base, MPI_Aint offset) { return base + offset; }
MPI_Aint fortran::Aint_diff(MPI_Aint first, MPI_Aint second) { return first - second; }

void fortran::Type_get_contents(MPI_Datatype type, int integer_room, int address_room, int type_room,
                                int integers[], MPI_Aint addresses[], int numbers[]) {
  std::vector<MPI_Datatype> types(std::min<size_t>(std::max(type_room, 0), object(type).recipe.types.size()));
  api::Type_get_contents(type, integer_room, address_room, static_cast<int>(types.size()), integers,
                         addresses, types.data());
  std::ranges::transform(types, numbers, to_number<MPI_Datatype>);
}

// A REAL of 16 bytes is not C's long double.
void fortran::Type_match_size(int kind, int size, MPI_Datatype* type) {
  const std::pair<int, void*> choices[] = {
      {MPI_TYPECLASS_INTEGER, &ompi_mpi_integer1},  {MPI_TYPECLASS_INTEGER, &ompi_mpi_integer2},
      {MPI_TYPECLASS_INTEGER, &ompi_mpi_integer4},  {MPI_TYPECLASS_INTEGER, &ompi_mpi_integer8},
      {MPI_TYPECLASS_REAL, &ompi_mpi_real4},        {MPI_TYPECLASS_REAL, &ompi_mpi_real8},
      {MPI_TYPECLASS_REAL, &ompi_mpi_real16},       {MPI_TYPECLASS_COMPLEX, &ompi_mpi_complex8},
      {MPI_TYPECLASS_COMPLEX, &ompi_mpi_complex16}, {MPI_TYPECLASS_COMPLEX, &ompi_mpi_complex32}};
  for (const auto& [its_kind, symbol] : choices) {
    auto* choice = static_cast<MPI_Datatype>(symbol);
    if (its_kind == kind && object(choice).layout.extent() == size) return static_cast<void>(*type = choice);
  }
  fault(MPI_ERR_ARG, "no datatype has that size");
}

// MPI 3 has removed the rest, and mpif.h still offers them. Their addresses are default INTEGERs.

void fortran::Address(const void* location, int* address) {
  *address = static_cast<int>(reinterpret_cast<MPI_Aint>(location));
}

void fortran::Errhandler_get(MPI_Comm comm, MPI_Errhandler* handler) {
  api::Comm_get_errhandler(comm, handler);
}
void fortran::Errhandler_set(MPI_Comm comm, MPI_Errhandler handler) {
  api::Comm_set_errhandler(comm, handler);
}

void fortran::Type_extent(MPI_Datatype type, int* extent) {
  *extent = static_cast<int>(object(type).layout.extent());
}
void fortran::Type_lb(MPI_Datatype type, int* bound) { *bound = static_cast<int>(object(type).layout.lower); }
void fortran::Type_ub(MPI_Datatype type, int* bound) { *bound = static_cast<int>(object(type).layout.upper); }

void fortran::Type_hvector(int count, int length, int stride, MPI_Datatype old, MPI_Datatype* made) {
  api::Type_create_hvector(count, length, stride, old, made);
}

void fortran::Type_hindexed(int count, const int lengths[], const int offsets[], MPI_Datatype old,
                            MPI_Datatype* made) {
  api::Type_create_hindexed(count, lengths, widened(offsets, count).data(), old, made);
}

void fortran::Type_struct(int count, const int lengths[], const int offsets[], const MPI_Datatype types[],
                          MPI_Datatype* made) {
  api::Type_create_struct(count, lengths, widened(offsets, count).data(), types, made);
}

}  // namespace hkc::mpi
