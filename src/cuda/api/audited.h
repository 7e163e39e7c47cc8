// Writes the app's calls into the journal of `hkc audit`, as the steps of src/audit/steps.h.
//
// Steps are noted here, in the app's order. Work is timed later, when it goes to the driver (submit.cpp), so
// that the time for which hkc holds it or compiles its kernel does not count.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda::api {

using Handler = CUresult (*)(DeviceLock& lock, driver::Call& call);

// Has `handle` make the call. Needs audit::active().
CUresult handle_audited(DeviceLock& lock, driver::Call& call, Handler handle);

}  // namespace hkc::cuda::api
