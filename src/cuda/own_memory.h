// Allocates the memory that hkc itself needs in one of the app's contexts.
#pragma once

#include "src/cuda/ledger.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda {

// Runs `body` in the driver, in `context`.
template <class Body>
auto attempt_in(Section& section, const Context& context, Body body) {
  return section.in_driver([&] {
    return attempt([&] {
      const InContext scope(context.handle);
      driver::check(scope.result(), "can't enter the context");
      return body();
    });
  });
}

// Pinned memory that the context's freeze memory keeps until nobody else holds it.
Result<std::shared_ptr<Pinned>> add_buffer(Section& section, Context& context, uint64_t bytes);

// These are for the body of attempt_in(), and their memory lives as long as the context.
Pinned allocate_pinned(uint64_t bytes);
CUdeviceptr place_on_device(CUstream side, const void* contents, size_t bytes);
CUdeviceptr new_counter(CUstream side);

}  // namespace hkc::cuda
