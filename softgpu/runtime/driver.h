// The runtime's only way to the driver. Like NVIDIA's, it opens libcuda.so.1 and asks cuGetProcAddress for
// one version of each call:
//
//   DRIVER(cuMemAlloc, 3020)(&pointer, size);
//
// Arguments are converted between the two APIs' enumerations and pointers, which have the same values and
// layouts. A call that fails throws a Failure.
#pragma once

#include "softgpu/common/cuda_api.h"

#include <cudaTypedefs.h>

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "softgpu/runtime/entry.h"

namespace softgpu::runtime {

// Null if the driver does not have it.
void* find_driver_call(const char* name, int version, bool per_thread);

// Initialises the driver, the first time.
void start_driver();

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_convertible_v<From, To>) {
    return value;
  } else if constexpr (std::is_pointer_v<From>) {
    return reinterpret_cast<To>(const_cast<void*>(static_cast<const void*>(value)));
  } else {
    return static_cast<To>(value);
  }
}

template <class Pointer>
class DriverCall;

template <class... Parameters>
class DriverCall<CUresult (*)(Parameters...)> {
 public:
  constexpr DriverCall(const char* name, int version) : name_(name), version_(version) {}

  // Returns the result instead of throwing it.
  template <class... Arguments>
  cudaError_t attempt(Arguments... arguments) {
    const bool per_thread = uses_per_thread_stream();
    std::atomic<void*>& address = addresses_[per_thread ? 1 : 0];
    if (address == nullptr)
      address = find_driver_call(name_, per_thread && version_ < 7000 ? 7000 : version_, per_thread);
    require(address != nullptr, cudaErrorCallRequiresNewerDriver);
    const auto call = reinterpret_cast<CUresult (*)(Parameters...)>(address.load());
    return static_cast<cudaError_t>(call(convert<Parameters>(arguments)...));
  }

  template <class... Arguments>
  void operator()(Arguments... arguments) {
    check(attempt(arguments...));
  }

 private:
  const char* name_;
  int version_;
  std::atomic<void*> addresses_[2] = {};
};

}  // namespace softgpu::runtime

#define DRIVER(name, version)                                                  \
  ([]() -> auto& {                                                             \
    static constinit DriverCall<PFN_##name##_v##version> call(#name, version); \
    return call;                                                               \
  }())
