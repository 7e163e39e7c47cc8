// Reduction operations. They run in the rank, where the app's own are.
#pragma once

#include "mpi/rank/data/buffer.h"

namespace hkc::mpi {

struct Operation final : Object {
  using Handle = MPI_Op;
  enum class Which {
    user,
    max,
    min,
    sum,
    product,
    land,
    lor,
    lxor,
    band,
    bor,
    bxor,
    maxloc,
    minloc,
    replace,  // These three are only for one-sided calls.
    no_op,
    swap_if_equal
  };
  explicit Operation(Which chosen) : Object(Kind::operation), which(chosen) {}

  void check(const Datatype& type) const;
  // inout = in (op) inout. Both are on the host.
  void apply(const Buffer& in, const Buffer& inout) const;

  const Which which;
  MPI_User_function* function = nullptr;
  bool commutative = true;
  bool in_fortran = false;
};

inline Operation& object(MPI_Op handle) { return resolve<Operation>(handle, Kind::operation, MPI_ERR_OP); }

void predefine_operations();

}  // namespace hkc::mpi
