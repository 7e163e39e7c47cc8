// The real driver: libcuda.so.1, found at run time. Include this in place of cuda.h.
//
// One table, entry_points.inc, lists the driver's entry points. From it come their ids and kinds
// (entry_points.h), the hooks that libhkc exports, and the named arguments of a call (call.h). hkc makes its
// own calls with HKC_CU, which goes past the hooks, and passes on the app's with forward().
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/driver/arguments.h"

namespace hkc::driver {

// Looks the entry points up, if the process has the driver loaded. Says whether it has.
bool attach();
// The same, but loads the driver if need be.
Status load();

// These four need an attached driver.
bool has(Id id);
std::optional<Id> entry_point_at(const void* address);
// Whether the driver has an entry point of this name, and the table does not.
bool is_unknown_export(const char* name);
// The file that the driver was loaded from, with links resolved.
const std::string& path();

// Whether `address` lies in the driver's code. False until one is attached. It takes no lock.
bool contains(const void* address);

// Never null: an entry point that the driver lacks returns an error. Loads the driver if need be.
void* address(Id id);

inline CUresult forward(const Call& call) {
  return static_cast<CUresult>(call.pass_to(reinterpret_cast<AnyFunction>(address(call.id()))));
}

// "CUDA_ERROR_OUT_OF_MEMORY".
std::string result_name(CUresult result);

// fail()s with "what: CUDA_ERROR_..." unless `result` is success.
void check(CUresult result, std::string_view what);

template <class Function, Id kId, bool kSpelledInFull>
Function* typed() {
  static_assert(kSpelledInFull, "cuda.h renames this entry point: spell out its version");
  return reinterpret_cast<Function*>(address(kId));
}

template <Id kId, bool kSpelledInFull, class... Declared>
auto call_maker(CUresult (*)(Declared...)) {
  static_assert(kSpelledInFull, "cuda.h renames this entry point: spell out its version");
  return [](Declared... arguments) { return Call(kId, {Call::to_word(arguments)...}); };
}

}  // namespace hkc::driver

#define HKC_AFTER_RENAMING(name) #name

// The driver's own `name`, with its type from cuda.h: HKC_CU(cuMemAlloc_v2)(&pointer, bytes).
#define HKC_CU(name)                                                   \
  (::hkc::driver::typed<decltype(::name), ::hkc::driver::Id::k_##name, \
                        std::string_view(#name) == HKC_AFTER_RENAMING(name)>())

// A Call that is yet to be made, checked against cuda.h: HKC_CALL(cuMemFreeHost)(pointer).
#define HKC_CALL(name)                                    \
  (::hkc::driver::call_maker<::hkc::driver::Id::k_##name, \
                             std::string_view(#name) == HKC_AFTER_RENAMING(name)>(decltype(&::name){}))
