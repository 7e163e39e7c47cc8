// The runtime's entry points. SOFTGPU_CALL(cudaFree, void* pointer) { ... } defines the export and opens a
// body that returns nothing, fails by throwing, and can be called from other bodies as body_cudaFree.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <new>
#include <type_traits>

#include "softgpu/common/signature.h"

namespace softgpu::runtime {

struct Failure {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw Failure{otherwise};
}

inline void check(cudaError_t result) { require(result == cudaSuccess, result); }

// What a pointer argument that must not be null points to.
template <class T>
T& given(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

struct ThreadState {
  cudaError_t last_error = cudaSuccess;
  int device = 0;           // Used while no context is current.
  bool per_thread = false;  // The call in progress is a _ptds or _ptsz form.
};

inline constinit thread_local ThreadState this_thread;

inline bool uses_per_thread_stream() { return this_thread.per_thread; }

template <class... Parameters>
[[gnu::noinline]] cudaError_t invoke(bool per_thread, void (*body)(Parameters...),
                                     std::type_identity_t<Parameters>... arguments) {
  this_thread.per_thread = per_thread;
  try {
    body(arguments...);
    return cudaSuccess;
  } catch (const Failure& failure) {
    return failure.code == cudaErrorNotReady ? failure.code : this_thread.last_error = failure.code;
  } catch (const std::bad_alloc&) {
    return this_thread.last_error = cudaErrorMemoryAllocation;
  }
}

}  // namespace softgpu::runtime

#define SOFTGPU_EXPORT(symbol, per_thread, body, ...)                                             \
  SOFTGPU_VISIBLE cudaError_t symbol(SOFTGPU_PARAMETERS(SOFTGPU_COUNT(__VA_ARGS__), body)) {      \
    return invoke(per_thread, body __VA_OPT__(, ) SOFTGPU_ARGUMENTS(SOFTGPU_COUNT(__VA_ARGS__))); \
  }

#define SOFTGPU_CALL(symbol, ...)                           \
  static void body_##symbol(__VA_ARGS__);                   \
  SOFTGPU_EXPORT(symbol, false, body_##symbol, __VA_ARGS__) \
  static void body_##symbol(__VA_ARGS__)

// A call that also has a per-thread form, named with `suffix`.
#define SOFTGPU_STREAM_CALL(symbol, suffix, ...)                   \
  static void body_##symbol(__VA_ARGS__);                          \
  SOFTGPU_EXPORT(symbol, false, body_##symbol, __VA_ARGS__)        \
  SOFTGPU_EXPORT(symbol##suffix, true, body_##symbol, __VA_ARGS__) \
  static void body_##symbol(__VA_ARGS__)

// Calls whose `count` arguments go to one driver call as they are. `prepare` is start_driver or use_context.
#define SOFTGPU_FORWARD(symbol, count, prepare, call)         \
  SOFTGPU_CALL(symbol, SOFTGPU_PARAMETERS(count, ::symbol)) { \
    prepare();                                                \
    call(SOFTGPU_ARGUMENTS(count));                           \
  }

#define SOFTGPU_STREAM_FORWARD(symbol, suffix, count, call)                  \
  SOFTGPU_STREAM_CALL(symbol, suffix, SOFTGPU_PARAMETERS(count, ::symbol)) { \
    use_context();                                                           \
    call(SOFTGPU_ARGUMENTS(count));                                          \
  }
