// The driver's entry points. One macro defines a call's export, lists it for cuGetProcAddress and opens its
// body:
//
//   SOFTGPU_CALL(cuMemFree_v2, 3020, CUdeviceptr address) { ... }
//
// The number is the CUDA version that brought this form of the call, as in cudaTypedefs.h. The body runs
// under the driver's lock, returns nothing, and can be called from other bodies as body_cuMemFree_v2.
#pragma once

#include <algorithm>
#include <string_view>
#include <type_traits>

#include "softgpu/common/signature.h"
#include "softgpu/driver/core/gate.h"
#include "softgpu/driver/core/lock.h"
#include "softgpu/driver/core/refusal.h"

namespace softgpu::driver {

enum class Form {
  kPlain,
  kPerThread,  // The null stream is the calling thread's own.
  kOpen,       // Works before cuInit, and while the process is locked.
};

class Entry {
 public:
  Entry(const char* symbol, int since, Form form, void* address);

  // The newest form of `name` that `version` knows, if any.
  static const Entry* find(std::string_view name, int version, bool per_thread);

  std::string_view symbol() const { return symbol_; }
  std::string_view name() const { return name_; }  // Without _v2, _ptsz and the like.
  Form form() const { return form_; }
  void* address() const { return address_; }

 private:
  std::string_view symbol_;
  std::string_view name_;
  int since_;
  Form form_;
  void* address_;
  const Entry* next_;
};

// One call in progress. The constructor waits while the process is locked, and refuses what can't go ahead.
class Call {
 public:
  explicit Call(const Entry& entry);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // These speak of the calling thread's call.
  static bool per_thread();
  // Sets a result without the cost of an exception, for calls that are polled.
  static void answer(CUresult result);
  static CUresult result();
  // From now on the calling thread, which runs host functions, is refused every call.
  static void forbid();

 private:
  Guard guard_;
  bool gated_;
};

template <class... Parameters>
[[gnu::noinline]] CUresult invoke(const Entry& entry, void (*body)(Parameters...),
                                  std::type_identity_t<Parameters>... arguments) {
  if (gate().forked) return CUDA_ERROR_NOT_INITIALIZED;
  try {
    const Call call(entry);
    body(arguments...);
    return Call::result();
  } catch (const std::exception& exception) {
    return result_of(exception);
  }
}

}  // namespace softgpu::driver

#define SOFTGPU_EXPORT(symbol, since, form, body, ...)                                                \
  SOFTGPU_VISIBLE CUresult symbol(SOFTGPU_PARAMETERS(SOFTGPU_COUNT(__VA_ARGS__), body));              \
  static const Entry entry_##symbol(#symbol, since, form, reinterpret_cast<void*>(symbol));           \
  CUresult symbol(SOFTGPU_PARAMETERS(SOFTGPU_COUNT(__VA_ARGS__), body)) {                             \
    return invoke(entry_##symbol, body __VA_OPT__(, ) SOFTGPU_ARGUMENTS(SOFTGPU_COUNT(__VA_ARGS__))); \
  }

#define SOFTGPU_CALL_OF_FORM(symbol, since, form, ...)            \
  static void body_##symbol(__VA_ARGS__);                         \
  SOFTGPU_EXPORT(symbol, since, form, body_##symbol, __VA_ARGS__) \
  static void body_##symbol(__VA_ARGS__)

#define SOFTGPU_CALL(symbol, since, ...) SOFTGPU_CALL_OF_FORM(symbol, since, Form::kPlain, __VA_ARGS__)
#define SOFTGPU_OPEN_CALL(symbol, since, ...) SOFTGPU_CALL_OF_FORM(symbol, since, Form::kOpen, __VA_ARGS__)

// A call that also has a per-thread form, named with `suffix`. Those came with CUDA 7.
#define SOFTGPU_STREAM_CALL(symbol, suffix, since, ...)                                               \
  static void body_##symbol(__VA_ARGS__);                                                             \
  SOFTGPU_EXPORT(symbol, since, Form::kPlain, body_##symbol, __VA_ARGS__)                             \
  SOFTGPU_EXPORT(symbol##suffix, std::max(since, 7000), Form::kPerThread, body_##symbol, __VA_ARGS__) \
  static void body_##symbol(__VA_ARGS__)
