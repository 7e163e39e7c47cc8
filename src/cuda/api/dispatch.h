// Where the hooks hand the app's driver calls in.
#pragma once

#include <functional>

#include "src/driver/call.h"

namespace hkc::cuda {

// Makes `call`, and returns its CUresult. Throws nothing.
int dispatch(driver::Call& call);

// The same for `call`, which calls an entry point that the table lacks.
int call_unknown(const char* name, const std::function<int()>& call);

// `caller` is code that has looked up this entry point.
void note_look_up(driver::Id id, const void* caller);

}  // namespace hkc::cuda
