// Makes the heap's memory behave as cuMemAlloc's. As in calls/calls.h, each is entered with the gate open.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda::direct {

// allocation.cpp

// Whether the address lies in the heap, allocated or not.
bool owns(CUdeviceptr address);
// Serves cuMemAlloc or cuMemAllocPitch. If it does not, the driver must: errors are the driver's to give.
bool allocate(Section& section, const driver::Call& call, const Context& context);
// For an address that the heap owns, once nothing is held or freezable that may use it.
CUresult free(Section& section, CUdeviceptr address);
// Makes the call by `end`, and frees the memory of a context that has ended with it.
CUresult end_context(Section& section, driver::Call& call, CUresult (*end)(Section&, driver::Call&));
// cuCtxEnablePeerAccess and cuCtxDisablePeerAccess.
CUresult change_peer_access(Section& section, driver::Call& call);

// pointers.cpp

// The calls of Kind::describe_memory.
CUresult describe_memory(Section& section, driver::Call& call);
// The answer to a call that the heap's memory can't serve. Says why, once for each call.
CUresult refuse(const driver::Call& call);

}  // namespace hkc::cuda::direct
