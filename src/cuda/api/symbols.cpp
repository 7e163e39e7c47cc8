// Learning which kernel or variable each handle names, and what the app sets on its kernels.
#include <algorithm>

#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda::api {
namespace {

void add_function(const DeviceLock& lock, const void* handle, CUcontext context, const void* module,
                  const std::string& name) {
  lock.modules().add_function(handle, context, module, name);
  if (name.find("ncclDevKernel") != std::string::npos) note_nccl(lock.app());  // Linked statically.
}

void add_enumerated(DeviceLock& lock, const Call& call, CUcontext context) {
  const bool are_kernels = call.has(arg::library);
  const void* owner = are_kernels ? static_cast<const void*>(call[arg::library]) : call[arg::plain_module];
  void* const* handles = call[arg::found];
  const std::vector<std::string> names = lock.in_driver([&] {
    unsigned count = 0;
    are_kernels ? HKC_CU(cuLibraryGetKernelCount)(&count, call[arg::library])
                : HKC_CU(cuModuleGetFunctionCount)(&count, call[arg::plain_module]);
    std::vector<std::string> found(std::min(count, call[arg::count]));
    for (size_t i = 0; i < found.size(); ++i) {
      const char* name = nullptr;
      const CUresult result = are_kernels ? HKC_CU(cuKernelGetName)(&name, static_cast<CUkernel>(handles[i]))
                                          : HKC_CU(cuFuncGetName)(&name, static_cast<CUfunction>(handles[i]));
      if (result == CUDA_SUCCESS) found[i] = name;
    }
    return found;
  });
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) add_function(lock, handles[i], context, owner, names[i]);
  }
}

bool has_held_original(const Registry& registry, const std::string& name) {
  return registry.any_stream(Subset::active, [&](const Stream& stream) {
    return std::ranges::any_of(stream.held(), [&](const HeldWork& held) {
      return held.opaque && held.opaque->kernel && held.opaque->kernel->name() == name;
    });
  });
}

}  // namespace

CUresult get_function(DeviceLock& lock, Call& call) {
  const bool for_any_context = call.is(Id::k_cuLibraryGetKernel) || call.is(Id::k_cuLibraryEnumerateKernels);
  CUcontext context = for_any_context ? nullptr : current_context_handle(lock);
  const CUresult result = forward(lock, call);
  if (result != CUDA_SUCCESS) return result;
  if (call.has(arg::count)) {
    add_enumerated(lock, call, context);
  } else if (call.is(Id::k_cuLibraryGetModule)) {
    lock.modules().add_instance(*call[arg::found], context, call[arg::module]);
  } else if (!call.is(Id::k_cuKernelGetFunction)) {
    add_function(lock, *call[arg::found], context, call[arg::module], call[arg::name]);
  } else if (const FunctionName* kernel = lock.modules().function(call[arg::kernel])) {
    add_function(lock, *call[arg::found], context, kernel->module->handle(), std::string(kernel->name));
  }
  return result;
}

CUresult get_variable(DeviceLock& lock, Call& call) {
  const Context* context = current_context(lock);
  CUdeviceptr address = 0;
  size_t bytes = 0;
  // Either may be null, but not both.
  if (call[arg::address_out] == nullptr && call[arg::bytes_out] != nullptr)
    call.set(arg::address_out, &address);
  if (call[arg::bytes_out] == nullptr && call[arg::address_out] != nullptr) call.set(arg::bytes_out, &bytes);
  const CUresult result = forward(lock, call);
  if (result != CUDA_SUCCESS) return result;
  unsigned managed = call.is(Id::k_cuLibraryGetManaged);
  if (managed == 0) {
    lock.in_driver([&] {
      HKC_CU(cuPointerGetAttribute)(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, *call[arg::address_out]);
    });
  }
  if (managed != 0) {
    note_managed_variable(lock.app(), call[arg::name]);
  } else if (context != nullptr) {
    const std::shared_ptr<Module> module = lock.modules().module(call[arg::module]);
    lock.allocations().add(*call[arg::address_out], {*call[arg::bytes_out], Memory::variable,
                                                     context->handle(), context->gpu(), module.get()});
    if (module) module->note_variable();
  }
  return result;
}

CUresult set_attribute(DeviceLock& lock, Call& call) {
  // A held launch of the original must get the attributes that it was made with.
  const FunctionName* function = lock.modules().function(call[arg::kernel]);
  if (function != nullptr && lock.order().held_count() > 0 &&
      has_held_original(lock.registry(), function->name))
    settle(lock, nullptr);
  const CUresult result = forward(lock, call);
  lock.modules().note_attribute_set();
  function = lock.modules().function(call[arg::kernel]);
  if (result == CUDA_SUCCESS && function != nullptr && call.has(arg::cache_config))
    function->module->set_cache_config(function->name, call[arg::cache_config]);
  return result;
}

}  // namespace hkc::cuda::api
