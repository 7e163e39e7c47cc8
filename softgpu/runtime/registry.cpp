#include "softgpu/runtime/registry.h"

#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <string_view>

#include "softgpu/runtime/context.h"

namespace softgpu::runtime {
namespace {

struct Binary {
  const void* wrapper = nullptr;
  CUlibrary library = nullptr;
  std::map<void**, const char*> managed;  // The host's pointer to each, and its name.
};

struct Registered {
  Binary* binary = nullptr;
  const char* name = nullptr;
  CUkernel kernel = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::list<Binary> binaries;
  std::map<const void*, Registered> kernels;
  std::map<const void*, Registered> variables;
};

std::atomic<bool> loads_pending = false;
bool exiting = false;

// Never destroyed: exit handlers still call the runtime.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Binary& binary_at(void** handle) { return *reinterpret_cast<Binary*>(handle); }

CUlibrary library_of(Binary& binary) {
  if (binary.library != nullptr) return binary.library;
  DRIVER(cuLibraryLoadData, 12000)(&binary.library, binary.wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0);
  // This runs before the handlers that unregister fatbins, which were installed earlier.
  std::atexit([] { exiting = true; });
  return binary.library;
}

void load(Binary& binary, bool eager) {
  if (eager) library_of(binary);
  for (const auto& [pointer, name] : binary.managed) {
    DRIVER(cuLibraryGetManaged, 12000)(pointer, nullptr, library_of(binary), name);
  }
}

void load_pending_binaries() {
  if (!loads_pending) return;
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  DRIVER(cuModuleGetLoadingMode, 11070)(&mode);
  const std::lock_guard lock(registry().mutex);
  if (!loads_pending) return;
  for (Binary& binary : registry().binaries) load(binary, mode == CU_MODULE_EAGER_LOADING);
  loads_pending = false;
}

void unload(CUlibrary library) {
  if (library != nullptr) DRIVER(cuLibraryUnload, 12000)(library);
}

void initialise_managed_variables() { use_context(); }

}  // namespace

CUcontext use_context() {
  CUcontext context = ensure_context();
  load_pending_binaries();
  return context;
}

CUkernel kernel_for(const void* function) {
  require(function != nullptr, cudaErrorInvalidDeviceFunction);
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(function);
  if (found == registry().kernels.end()) return convert<CUkernel>(function);
  Registered& entry = found->second;
  if (entry.kernel == nullptr)
    DRIVER(cuLibraryGetKernel, 12000)(&entry.kernel, library_of(*entry.binary), entry.name);
  return entry.kernel;
}

CUfunction function_for(const void* function) {
  use_context();
  CUfunction result = nullptr;
  const cudaError_t status = DRIVER(cuKernelGetFunction, 12000).attempt(&result, kernel_for(function));
  check(status == cudaErrorInvalidResourceHandle ? cudaErrorInvalidDeviceFunction : status);
  return result;
}

const void* host_function_of(CUfunction function) {
  const char* name = nullptr;
  DRIVER(cuFuncGetName, 12030)(&name, function);
  const std::lock_guard lock(registry().mutex);
  for (const auto& [host_function, entry] : registry().kernels) {
    if (entry.kernel == nullptr || std::string_view(name) != entry.name) continue;
    CUfunction candidate = nullptr;
    DRIVER(cuKernelGetFunction, 12000)(&candidate, entry.kernel);
    if (candidate == function) return host_function;
  }
  return function;
}

Symbol symbol_for(const void* variable) {
  use_context();
  const std::lock_guard lock(registry().mutex);
  Symbol symbol;
  for (Binary& binary : registry().binaries) {
    for (const auto& [pointer, name] : binary.managed) {
      if (*pointer != variable) continue;
      DRIVER(cuLibraryGetManaged, 12000)(&symbol.address, &symbol.size, library_of(binary), name);
      return symbol;
    }
  }
  const auto found = registry().variables.find(variable);
  require(found != registry().variables.end(), cudaErrorInvalidSymbol);
  DRIVER(cuLibraryGetGlobal, 12000)(&symbol.address, &symbol.size, library_of(*found->second.binary),
                                    found->second.name);
  return symbol;
}

SOFTGPU_VISIBLE void** __cudaRegisterFatBinary(void* wrapper) {
  const std::lock_guard lock(registry().mutex);
  return reinterpret_cast<void**>(&registry().binaries.emplace_back(Binary{wrapper}));
}

SOFTGPU_VISIBLE void __cudaRegisterFatBinaryEnd(void**) { loads_pending = true; }

SOFTGPU_VISIBLE void __cudaUnregisterFatBinary(void** handle) {
  const Binary* binary = &binary_at(handle);
  // An unload waits for running kernels, which an exit must not; and static destructors may still launch
  // some.
  if (exiting) return;
  invoke(false, unload, binary->library);
  const std::lock_guard lock(registry().mutex);
  const auto is_its = [&](const auto& entry) { return entry.second.binary == binary; };
  std::erase_if(registry().kernels, is_its);
  std::erase_if(registry().variables, is_its);
  registry().binaries.remove_if([&](const Binary& each) { return &each == binary; });
}

SOFTGPU_VISIBLE void __cudaRegisterFunction(void** handle, const char* function, char*, const char* name, int,
                                            uint3*, uint3*, dim3*, dim3*, int*) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels.try_emplace(function, Registered{&binary_at(handle), name});
}

SOFTGPU_VISIBLE void __cudaRegisterVar(void** handle, char* variable, char*, const char* name, int, size_t,
                                       int, int) {
  const std::lock_guard lock(registry().mutex);
  registry().variables.try_emplace(variable, Registered{&binary_at(handle), name});
}

SOFTGPU_VISIBLE void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int,
                                              size_t, int, int) {
  const std::lock_guard lock(registry().mutex);
  binary_at(handle).managed[pointer] = name;
}

// Host code calls this before it first touches a managed variable.
SOFTGPU_VISIBLE char __cudaInitModule(void**) {
  return static_cast<char>(invoke(false, initialise_managed_variables) == cudaSuccess);
}

}  // namespace softgpu::runtime
