#include "mpi/rank/objects/numbers.h"

#include <array>
#include <vector>

#include "mpi/rank/objects/turn.h"

namespace hkc::mpi {
namespace {

std::vector<void*> predefined_handles(Kind kind) {
  switch (kind) {
    case Kind::communicator: return {MPI_COMM_WORLD, MPI_COMM_SELF, MPI_COMM_NULL};
    case Kind::errhandler:
      return {MPI_ERRHANDLER_NULL, MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, &ompi_mpi_errors_abort};
    case Kind::file: return {MPI_FILE_NULL};
    case Kind::group: return {MPI_GROUP_NULL, MPI_GROUP_EMPTY};
    case Kind::info: return {MPI_INFO_NULL, MPI_INFO_ENV};
    case Kind::message: return {MPI_MESSAGE_NULL, MPI_MESSAGE_NO_PROC};
    case Kind::operation:
      return {MPI_OP_NULL, MPI_MAX,  MPI_MIN,  MPI_SUM,    MPI_PROD,   MPI_LAND,    MPI_BAND, MPI_LOR,
              MPI_BOR,     MPI_LXOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP};
    case Kind::request: return {MPI_REQUEST_NULL};
    case Kind::window: return {MPI_WIN_NULL};
    case Kind::datatype:
#define T(name) &ompi_mpi_##name
      // clang-format off
      return {
          /*  0 */ T(datatype_null), T(byte), T(packed), T(ub), T(lb),
          /*  5 */ T(character), T(logical), T(integer), T(integer1), T(integer2),
          /* 10 */ T(integer4), T(integer8), T(integer16), T(real), T(real4),
          /* 15 */ T(real8), T(real16), T(dblprec), T(cplex), T(complex8),
          /* 20 */ T(complex16), T(complex32), T(dblcplex), T(2real), T(2dblprec),
          /* 25 */ T(2integer), T(2cplex), T(2dblcplex), T(real2), T(logical1),
          /* 30 */ T(logical2), T(logical4), T(logical8), T(wchar), T(char),
          /* 35 */ T(unsigned_char), T(signed_char), T(short), T(unsigned_short), T(int),
          /* 40 */ T(unsigned), T(long), T(unsigned_long), T(long_long_int), T(unsigned_long_long),
          /* 45 */ T(float), T(double), T(long_double), T(float_int), T(double_int),
          /* 50 */ T(longdbl_int), T(long_int), T(2int), T(short_int), T(cxx_bool),
          /* 55 */ T(cxx_cplex), T(cxx_dblcplex), T(cxx_ldblcplex), T(int8_t), T(uint8_t),
          /* 60 */ T(int16_t), T(uint16_t), T(int32_t), T(uint32_t), T(int64_t),
          /* 65 */ T(uint64_t), T(aint), T(offset), T(c_bool), T(c_float_complex),
          /* 70 */ T(c_double_complex), T(c_long_double_complex), T(count), T(complex4), T(short_float),
          /* 75 */ T(c_short_float_complex), T(cxx_sfltcplex),
      };
      // clang-format on
#undef T
  }
  return {};
}

struct Numbering {
  std::vector<void*> handles;  // By number. Null where one is free.
  size_t predefined = 0;
  std::vector<int> free_numbers;
};

// Never destroyed, like all the stand-in's state: exit handlers may call MPI.
Numbering& numbering_of(Kind kind) {
  static auto& all = *new std::array<Numbering, static_cast<size_t>(Kind::window) + 1>;
  Numbering& numbering = all[static_cast<size_t>(kind)];
  if (numbering.handles.empty()) {
    numbering.handles = predefined_handles(kind);
    numbering.predefined = numbering.handles.size();
  }
  return numbering;
}

}  // namespace

int handle_to_number(Kind kind, void* handle) {
  const Turn turn;
  Numbering& numbering = numbering_of(kind);
  Object* found = object_at(handle);
  if (found != nullptr && found->kind != kind) return -1;
  if (found != nullptr && found->number >= 0) return found->number;
  if (found == nullptr || found->predefined()) {
    for (size_t number = 0; number < numbering.predefined; ++number) {
      if (numbering.handles[number] == handle) return static_cast<int>(number);
    }
    if (found == nullptr) return -1;
  }
  if (numbering.free_numbers.empty()) {
    numbering.free_numbers.push_back(static_cast<int>(numbering.handles.size()));
    numbering.handles.push_back(nullptr);
  }
  found->number = numbering.free_numbers.back();
  numbering.free_numbers.pop_back();
  numbering.handles[found->number] = handle;
  return found->number;
}

void* number_to_handle(Kind kind, int number) {
  const Turn turn;
  const std::vector<void*>& handles = numbering_of(kind).handles;
  return static_cast<size_t>(number) < handles.size() ? handles[number] : nullptr;
}

void release_number(const Object& object) {
  Numbering& numbering = numbering_of(object.kind);
  numbering.handles[object.number] = nullptr;
  numbering.free_numbers.push_back(object.number);
}

}  // namespace hkc::mpi
