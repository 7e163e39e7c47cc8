// Code on the device. A module belongs to one context. A library belongs to none, and becomes a module in
// each context that uses it; its kernels become functions likewise.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "softgpu/driver/code/image.h"
#include "softgpu/driver/core/context.h"
#include "softgpu/engine/module.h"

namespace softgpu::driver {

using FunctionSettings = std::map<CUfunction_attribute, int>;

struct Library;
struct LoadedModule;

struct LibraryKernel : Object {
  Library* library = nullptr;
  std::string name;
  std::map<CUdevice, FunctionSettings> settings;
};

struct Function : Object {
  LoadedModule* module = nullptr;  // Null once that is unloaded.
  const Kernel* kernel = nullptr;
  bool loaded = false;
  FunctionSettings settings;              // These override...
  std::shared_ptr<LibraryKernel> origin;  // ...those of the kernel, if it has one.

  // Loading is lazy, and may wait for the device.
  void load();
  // Where the program sees them: in cuFuncGetParamInfo, and in a block of arguments.
  const std::vector<Parameter>& parameters() const;
  int attribute(CUfunction_attribute which) const;
  // Refuses a setting that this function can't take.
  void check_setting(CUfunction_attribute which, int value) const;
  // How many such CTAs one multiprocessor holds.
  int occupancy(uint64_t threads, uint64_t dynamic_shared_bytes) const;
};

struct LoadedModule : Object {
  ~LoadedModule() override;

  // Refuses with CUDA_ERROR_NOT_FOUND.
  std::shared_ptr<Function> function(const std::string& name);
  const Variable& variable(const char* name) const;

  std::shared_ptr<Module> code;
  std::map<std::string, std::vector<Parameter>> parameters;  // Of each kernel.
  unsigned max_registers = 0;
  bool from_library = false;
  std::map<std::string, std::shared_ptr<Function>> functions;
};

struct Library : Object {
  ~Library() override;

  std::shared_ptr<LoadedModule> module_in(const std::shared_ptr<Context>& where);
  // Parses the image, the first time.
  const std::map<std::string, std::shared_ptr<LibraryKernel>>& kernels();

  Image image;
  std::map<uint64_t, std::weak_ptr<LoadedModule>> modules;  // By context id.

 private:
  std::shared_ptr<LoadedModule> load_into(const std::shared_ptr<Context>& where);

  std::vector<uint64_t> managed_;  // The managed variables, which all its modules share.
  std::optional<std::map<std::string, std::shared_ptr<LibraryKernel>>> kernels_;
};

std::shared_ptr<LoadedModule> load_module(const std::shared_ptr<Context>& context, const Image& image,
                                          const JitOptions& options = {});
// Waits for the work of the module's context.
void unload_module(LoadedModule& module);

std::shared_ptr<Function> function_of(const std::shared_ptr<LibraryKernel>& kernel,
                                      const std::shared_ptr<Context>& context);
// For calls that take a CUfunction or a CUkernel.
std::shared_ptr<Function> function_or_kernel(CUfunction handle, const std::shared_ptr<Context>& context);
// For questions about a kernel, which need no context: a function that can be asked, within this call only.
std::shared_ptr<Function> describe(const std::shared_ptr<LibraryKernel>& kernel, Device& device);

}  // namespace softgpu::driver
