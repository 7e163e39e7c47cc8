// Handles as Fortran has them. Each kind is numbered by itself. The predefined ones have Open MPI's numbers,
// which mpif.h compiles into programs. Any other gets a number when one is first asked for, and keeps it
// until its object is gone.
#pragma once

#include "mpi/rank/objects/object.h"

namespace hkc::mpi {

constexpr Kind kind_of(MPI_Comm) { return Kind::communicator; }
constexpr Kind kind_of(MPI_Datatype) { return Kind::datatype; }
constexpr Kind kind_of(MPI_Errhandler) { return Kind::errhandler; }
constexpr Kind kind_of(MPI_File) { return Kind::file; }
constexpr Kind kind_of(MPI_Group) { return Kind::group; }
constexpr Kind kind_of(MPI_Info) { return Kind::info; }
constexpr Kind kind_of(MPI_Message) { return Kind::message; }
constexpr Kind kind_of(MPI_Op) { return Kind::operation; }
constexpr Kind kind_of(MPI_Request) { return Kind::request; }
constexpr Kind kind_of(MPI_Win) { return Kind::window; }

// What is not valid gives -1, or null.
int handle_to_number(Kind kind, void* handle);
void* number_to_handle(Kind kind, int number);

template <class Handle>
int to_number(Handle handle) {
  return handle_to_number(kind_of(handle), handle);
}

template <class Handle>
Handle from_number(int number) {
  return static_cast<Handle>(number_to_handle(kind_of(Handle{}), number));
}

}  // namespace hkc::mpi
