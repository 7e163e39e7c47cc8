// MPI's portable representation: big-endian, with IEEE's 16-byte format for a long double.
#pragma once

#include "mpi/rank/objects/datatype.h"

namespace hkc::mpi::external32 {

inline constexpr const char* kName = "external32";

// Faults, with its name, if `type` holds a predefined type that has another size there.
void check(const Datatype& type);

// These convert the first `size` packed bytes of items of `type`, in place.
void encode(char* packed, size_t size, const Datatype& type);
void decode(char* packed, size_t size, const Datatype& type);

}  // namespace hkc::mpi::external32
