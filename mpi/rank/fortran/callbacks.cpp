// The calls that take Fortran procedures, and attributes. A procedure gets all its arguments by reference,
// handles as numbers, and the error code last.
#include <cstring>

#include "mpi/rank/data/operation.h"
#include "mpi/rank/objects/communicator.h"
#include "mpi/rank/objects/numbers.h"
#include "mpi/rank/windows/window.h"

namespace hkc::mpi {
namespace {

template <class... Arguments>
int call_procedure(fortran::Procedure* procedure, Arguments*... arguments) {
  int code = MPI_SUCCESS;
  reinterpret_cast<void (*)(Arguments*..., int*)>(procedure)(arguments..., &code);
  return code;
}

// `Integer` is int in the calls of MPI 1, and else MPI_Aint.
template <class Handle, class Integer>
int make_fortran_key(fortran::Procedure* copy, fortran::Procedure* remove, Integer state) {
  const auto copying = [=](void* owner, int key, const AttributeValue& value,
                           std::optional<AttributeValue>& result) mutable {
    int number = to_number(static_cast<Handle>(owner));
    auto old = static_cast<Integer>(value.in_fortran());
    Integer made = 0;
    int copied = 0;
    const int code = call_procedure(copy, &number, &key, &state, &old, &made, &copied);
    if (copied) result.emplace(MPI_Aint{made});
    return code;
  };
  const auto removing = [=](void* owner, int key, const AttributeValue& value) mutable {
    int number = to_number(static_cast<Handle>(owner));
    auto old = static_cast<Integer>(value.in_fortran());
    return call_procedure(remove, &number, &key, &old, &state);
  };
  return add_attribute_key({copying, removing});
}

template <class Integer>
void give_fortran_attribute(const std::optional<AttributeValue>& found, Integer* value, int* flag) {
  if (found) *value = static_cast<Integer>(found->in_fortran());
  *flag = found.has_value();
}

// As in Open MPI, the procedures get the app's own variable as their state, and not a copy.
struct RequestProcedures {
  fortran::Procedure* query;
  fortran::Procedure* free;
  fortran::Procedure* cancel;
  MPI_Aint* state;
};

int query_request(void* given, MPI_Status* status) {
  const auto* procedures = static_cast<RequestProcedures*>(given);
  return call_procedure(procedures->query, procedures->state, status);
}

int free_request(void* given) {
  const std::unique_ptr<RequestProcedures> procedures(static_cast<RequestProcedures*>(given));
  return call_procedure(procedures->free, procedures->state);
}

int cancel_request(void* given, int complete) {
  const auto* procedures = static_cast<RequestProcedures*>(given);
  return call_procedure(procedures->cancel, procedures->state, &complete);
}

}  // namespace

void fortran::Comm_create_keyval(Procedure* copy, Procedure* remove, int* key, MPI_Aint state) {
  *key = make_fortran_key<MPI_Comm>(copy, remove, state);
}

void fortran::Type_create_keyval(Procedure* copy, Procedure* remove, int* key, MPI_Aint state) {
  *key = make_fortran_key<MPI_Datatype>(copy, remove, state);
}

void fortran::Win_create_keyval(Procedure* copy, Procedure* remove, int* key, MPI_Aint state) {
  *key = make_fortran_key<MPI_Win>(copy, remove, state);
}

void fortran::Keyval_create(Procedure* copy, Procedure* remove, int* key, int state) {
  *key = make_fortran_key<MPI_Comm>(copy, remove, state);
}

void fortran::Comm_get_attr(MPI_Comm comm, int key, MPI_Aint* value, int* flag) {
  give_fortran_attribute(find_attribute(comm, key), value, flag);
}

void fortran::Attr_get(MPI_Comm comm, int key, int* value, int* flag) {
  give_fortran_attribute(find_attribute(comm, key), value, flag);
}

void fortran::Type_get_attr(MPI_Datatype type, int key, MPI_Aint* value, int* flag) {
  give_fortran_attribute(object(type).attributes.get(key), value, flag);
}

void fortran::Win_get_attr(MPI_Win win, int key, MPI_Aint* value, int* flag) {
  give_fortran_attribute(find_attribute(win, key), value, flag);
}

void fortran::Comm_set_attr(MPI_Comm comm, int key, MPI_Aint value) {
  object(comm).attributes.set(comm, key, AttributeValue(value));
}

void fortran::Attr_put(MPI_Comm comm, int key, int value) { Comm_set_attr(comm, key, value); }

void fortran::Type_set_attr(MPI_Datatype type, int key, MPI_Aint value) {
  object(type).attributes.set(type, key, AttributeValue(value));
}

void fortran::Win_set_attr(MPI_Win win, int key, MPI_Aint value) {
  object(win).attributes.set(win, key, AttributeValue(value));
}

void fortran::Op_create(Procedure* function, int commutative, MPI_Op* op) {
  api::Op_create(reinterpret_cast<MPI_User_function*>(function), commutative, op);
  object(*op).in_fortran = true;
}

void fortran::Comm_create_errhandler(Procedure* function, MPI_Errhandler* made) {
  api::Comm_create_errhandler(reinterpret_cast<MPI_Comm_errhandler_function*>(function), made);
  object(*made).in_fortran = true;
}

void fortran::File_create_errhandler(Procedure* function, MPI_Errhandler* made) {
  Comm_create_errhandler(function, made);
}

void fortran::Win_create_errhandler(Procedure* function, MPI_Errhandler* made) {
  Comm_create_errhandler(function, made);
}

void fortran::Errhandler_create(Procedure* function, MPI_Errhandler* made) {
  Comm_create_errhandler(function, made);
}

void fortran::Grequest_start(Procedure* query, Procedure* free, Procedure* cancel, MPI_Aint* state,
                             MPI_Request* request) {
  api::Grequest_start(query_request, free_request, cancel_request,
                      new RequestProcedures{query, free, cancel, state}, request);
}

}  // namespace hkc::mpi

// MPI_COMM_DUP_FN and its kin.
#define HKC_ATTRIBUTE_PROCEDURES(prefix, bytes)                                                            \
  OMPI_DECLSPEC void prefix##dup_fn_(int*, int*, void*, const void* in, void* out, int* flag, int* code) { \
    std::memcpy(out, in, bytes);                                                                           \
    *flag = 1;                                                                                             \
    *code = MPI_SUCCESS;                                                                                   \
  }                                                                                                        \
  OMPI_DECLSPEC void prefix##null_copy_fn_(int*, int*, void*, void*, void*, int* flag, int* code) {        \
    *flag = 0;                                                                                             \
    *code = MPI_SUCCESS;                                                                                   \
  }                                                                                                        \
  OMPI_DECLSPEC void prefix##null_delete_fn_(int*, int*, void*, void*, int* code) { *code = MPI_SUCCESS; }

extern "C" {
HKC_ATTRIBUTE_PROCEDURES(mpi_, sizeof(int))
HKC_ATTRIBUTE_PROCEDURES(mpi_comm_, sizeof(MPI_Aint))
HKC_ATTRIBUTE_PROCEDURES(mpi_type_, sizeof(MPI_Aint))
HKC_ATTRIBUTE_PROCEDURES(mpi_win_, sizeof(MPI_Aint))

// Only its address counts.
OMPI_DECLSPEC void mpi_conversion_fn_null_() {}
}
