// Modules and libraries.
#include "softgpu/driver/code/module.h"
#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"

namespace softgpu::driver {
namespace {

std::shared_ptr<LoadedModule> module_at(CUmodule handle) {
  auto module = lookup<LoadedModule>(handle);
  module->context->check();
  return module;
}

std::shared_ptr<LoadedModule> module_of(CUlibrary library) {
  return lookup<Library>(library)->module_in(current_context());
}

void load(CUmodule* handle, const Image& image, const JitOptions& options) {
  require(handle);
  *handle = handle_of(load_module(current_context(), image, options));
}

void load(CUlibrary* handle, Image image) {
  require(handle);
  const auto library = std::make_shared<Library>();
  library->image = std::move(image);
  const auto context = top_context();
  if (controls().eager_loading && context && context->active) library->module_in(context);
  add_object(library);
  *handle = handle_of(library);
}

void get_variable(const Variable& variable, CUdeviceptr* address, size_t* size) {
  offer(address, variable.address);
  offer(size, variable.size);
}

}  // namespace

SOFTGPU_CALL(cuModuleLoadDataEx, 2010, CUmodule* module, const void* data, unsigned count,
             CUjit_option* names, void** values) {
  const JitOptions options(count, names, values);
  load(module, read_image(data, options), options);
}

SOFTGPU_CALL(cuModuleLoadData, 2000, CUmodule* module, const void* data) {
  body_cuModuleLoadDataEx(module, data, 0, nullptr, nullptr);
}

SOFTGPU_CALL(cuModuleLoadFatBinary, 2000, CUmodule* module, const void* data) {
  body_cuModuleLoadData(module, data);
}

SOFTGPU_CALL(cuModuleLoad, 2000, CUmodule* module, const char* path) {
  load(module, read_image(read_image_file(path), {}), {});
}

SOFTGPU_CALL(cuModuleUnload, 2000, CUmodule handle) {
  const auto module = lookup<LoadedModule>(handle);
  require(!module->from_library, CUDA_ERROR_NOT_PERMITTED);
  unload_module(*module);
}

SOFTGPU_CALL(cuModuleGetLoadingMode, 11070, CUmoduleLoadingMode* mode) {
  given(mode) = controls().eager_loading ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
}

SOFTGPU_CALL(cuModuleGetFunction, 2000, CUfunction* handle, CUmodule module, const char* name) {
  const auto function = module_at(module)->function(&given(name));
  function->load();
  given(handle) = handle_of(function);
}

SOFTGPU_CALL(cuModuleGetFunctionCount, 12040, unsigned* count, CUmodule module) {
  given(count) = module_at(module)->code->kernels().size();
}

SOFTGPU_CALL(cuModuleEnumerateFunctions, 12040, CUfunction* functions, unsigned room, CUmodule handle) {
  require(functions);
  const auto module = module_at(handle);
  for (const Kernel& kernel : module->code->kernels()) {
    if (room-- == 0) break;
    *functions++ = handle_of(module->function(kernel.name));
  }
}

SOFTGPU_CALL(cuModuleGetGlobal_v2, 3020, CUdeviceptr* address, size_t* size, CUmodule module,
             const char* name) {
  get_variable(module_at(module)->variable(name), address, size);
}

SOFTGPU_CALL(cuLibraryLoadData, 12000, CUlibrary* handle, const void* data, CUjit_option* names,
             void** values, unsigned count, CUlibraryOption*, void**, unsigned) {
  load(handle, read_image(data, JitOptions(count, names, values)));
}

SOFTGPU_CALL(cuLibraryLoadFromFile, 12000, CUlibrary* library, const char* path, CUjit_option* names,
             void** values, unsigned count, CUlibraryOption*, void**, unsigned) {
  load(library, read_image(read_image_file(path), JitOptions(count, names, values)));
}

SOFTGPU_CALL(cuLibraryUnload, 12000, CUlibrary handle) {
  const auto library = lookup<Library>(handle);
  withdraw(*library);
  for (const auto& [context, module] : library->modules) {
    if (const auto loaded = module.lock()) unload_module(*loaded);
  }
}

SOFTGPU_CALL(cuLibraryGetKernel, 12000, CUkernel* kernel, CUlibrary library, const char* name) {
  const auto& kernels = lookup<Library>(library)->kernels();
  require(kernels.contains(&given(name)), CUDA_ERROR_NOT_FOUND);
  given(kernel) = handle_of(kernels.at(name));
}

SOFTGPU_CALL(cuLibraryGetKernelCount, 12040, unsigned* count, CUlibrary library) {
  given(count) = lookup<Library>(library)->kernels().size();
}

SOFTGPU_CALL(cuLibraryEnumerateKernels, 12040, CUkernel* kernels, unsigned room, CUlibrary library) {
  require(kernels);
  for (const auto& [name, kernel] : lookup<Library>(library)->kernels()) {
    if (room-- == 0) break;
    *kernels++ = handle_of(kernel);
  }
}

SOFTGPU_CALL(cuLibraryGetModule, 12000, CUmodule* module, CUlibrary library) {
  given(module) = handle_of(module_of(library));
}

SOFTGPU_CALL(cuLibraryGetGlobal, 12000, CUdeviceptr* address, size_t* size, CUlibrary library,
             const char* name) {
  get_variable(module_of(library)->variable(name), address, size);
}

SOFTGPU_CALL(cuLibraryGetManaged, 12000, CUdeviceptr* address, size_t* size, CUlibrary library,
             const char* name) {
  const Variable& variable = module_of(library)->variable(name);
  require(variable.purpose == Purpose::kManagedVariable, CUDA_ERROR_NOT_FOUND);
  get_variable(variable, address, size);
}

}  // namespace softgpu::driver
