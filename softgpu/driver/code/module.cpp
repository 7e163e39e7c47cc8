#include "softgpu/driver/code/module.h"

#include <algorithm>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/stream.h"
#include "softgpu/engine/heap_host.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kRegisterGranularity = 8;

// A module outside every context.
struct Specimen {
  HeapHost host;
  LoadedModule module;
  Function function;
};

void wait_before_loading(Context& context) {
  if (controls().load_waits) synchronize(context);
}

// As ptxas does: each is aligned within a bank of constants, in which they don't come first before sm_100.
std::vector<Parameter> place_in_bank(const hkc::ptx::Function& kernel) {
  const uint64_t sm = controls().machine.sm;
  const uint64_t first = sm >= 100 ? 0 : sm >= 90 ? 0x210 : 0x160;
  std::vector<Parameter> placed;
  uint64_t end = first;
  for (const hkc::ptx::Variable& parameter : kernel.parameters) {
    const uint64_t start = round_up(end, parameter.alignment());
    end = start + parameter.size();
    placed.push_back({static_cast<uint32_t>(start - first), static_cast<uint32_t>(end - start)});
  }
  return placed;
}

void instantiate(LoadedModule& module, const Image& image, const JitOptions& options, Host& host) {
  Compiled compiled = compile(image, options);
  for (const hkc::ptx::Function& function : compiled.source.functions) {
    if (function.is_kernel && function.defined) module.parameters[function.name] = place_in_bank(function);
  }
  auto loaded = Module::load(std::move(compiled.source), host);
  if (!loaded) options.reject(CUDA_ERROR_INVALID_PTX, loaded.error().message());
  module.code = std::move(loaded).value();
  module.max_registers = compiled.max_registers;
}

std::shared_ptr<LoadedModule> make_module(const std::shared_ptr<Context>& context, const Image& image,
                                          const JitOptions& options) {
  auto module = std::make_shared<LoadedModule>();
  module->context = context;
  instantiate(*module, image, options, *context);
  add_object(module);
  return module;
}

int registers_of(const Function& function) {
  const unsigned limit = function.module->max_registers;
  return static_cast<int>(limit == 0 ? function.kernel->registers
                                     : std::min(limit, function.kernel->registers));
}

int warps_that_fit(const Function& function) {
  const uint64_t registers = kWarpSize * round_up(registers_of(function), kRegisterGranularity);
  return static_cast<int>(
      std::min<uint64_t>(kRegistersPerMultiprocessor / registers, kThreadsPerMultiprocessor / kWarpSize));
}

}  // namespace

void Function::load() {
  if (!loaded && !controls().eager_loading) wait_before_loading(*context);
  loaded = true;
}

const std::vector<Parameter>& Function::parameters() const { return module->parameters.at(kernel->name); }

int Function::attribute(CUfunction_attribute which) const {
  require(which >= 0 && which < CU_FUNC_ATTRIBUTE_MAX);
  if (settings.contains(which)) return settings.at(which);
  if (origin) {
    const FunctionSettings& inherited = origin->settings[context->device->ordinal];
    if (inherited.contains(which)) return inherited.at(which);
  }
  const int shared_bytes = static_cast<int>(kernel->static_shared_bytes);
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return std::min(
          {kThreadsPerBlock, static_cast<int>(kernel->max_threads), warps_that_fit(*this) * kWarpSize});
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return shared_bytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return static_cast<int>(module->code->constant_bytes());
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return static_cast<int>(kernel->local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return registers_of(*this);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return static_cast<int>(module->code->target());
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return static_cast<int>(controls().machine.sm);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return kSharedPerBlock - shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    default: return 0;
  }
}

void Function::check_setting(CUfunction_attribute which, int value) const {
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(value >= 0 && value <= kSharedPerBlockOptIn - static_cast<int>(kernel->static_shared_bytes));
  } else {
    require(which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100);
  }
}

int Function::occupancy(uint64_t threads, uint64_t dynamic_shared_bytes) const {
  require(threads > 0);
  const auto limit = [&](CUfunction_attribute which) { return static_cast<uint64_t>(attribute(which)); };
  if (threads > limit(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) ||
      dynamic_shared_bytes > limit(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
    return 0;
  }
  const uint64_t warps = round_up(threads, kWarpSize) / kWarpSize;
  const uint64_t shared_bytes = kernel->static_shared_bytes + dynamic_shared_bytes + kSharedReservedPerBlock;
  return static_cast<int>(std::min<uint64_t>(
      {kBlocksPerMultiprocessor, warps_that_fit(*this) / warps, kSharedPerMultiprocessor / shared_bytes}));
}

LoadedModule::~LoadedModule() {
  for (const auto& [name, function] : functions) {
    function->module = nullptr;
    withdraw(*function);
  }
}

std::shared_ptr<Function> LoadedModule::function(const std::string& name) {
  if (const auto known = functions.find(name); known != functions.end()) return known->second;
  const Kernel* kernel = code->find_kernel(name);
  require(kernel, CUDA_ERROR_NOT_FOUND);
  auto made = publish<Function>(context);
  made->module = this;
  made->kernel = kernel;
  return functions[name] = made;
}

const Variable& LoadedModule::variable(const char* name) const {
  const Variable* found = code->find_variable(&given(name));
  require(found, CUDA_ERROR_NOT_FOUND);
  return *found;
}

Library::~Library() {
  for (const uint64_t address : managed_) remove_allocation(address);
  if (!kernels_) return;
  for (const auto& [name, kernel] : *kernels_) withdraw(*kernel);
}

std::shared_ptr<LoadedModule> Library::module_in(const std::shared_ptr<Context>& where) {
  if (modules[where->id].expired()) wait_before_loading(*where);
  // Another thread may have got there during that wait.
  if (auto known = modules[where->id].lock()) return known;
  auto made = load_into(where);
  made->from_library = true;
  for (const auto& [name, kernel] : kernels()) made->function(name)->origin = kernel;
  modules[where->id] = made;
  return made;
}

std::shared_ptr<LoadedModule> Library::load_into(const std::shared_ptr<Context>& where) {
  // Loading gives variables their first values, so those that exist already are put back afterwards.
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> values;
  size_t placed = 0;
  where->place_managed = [&](uint64_t size) {
    if (placed < managed_.size()) {
      std::byte* bytes = allocation_holding(managed_[placed]).bytes();
      values.emplace_back(bytes, std::vector(bytes, bytes + size));
    } else {
      Allocation& made = allocate_on_host(*where, size, MemoryKind::kManaged);
      made.owner = nullptr;
      made.purpose = Purpose::kManagedVariable;
      managed_.push_back(made.base);
    }
    return managed_[placed++];
  };
  const std::shared_ptr<void> finally(nullptr, [&](void*) {
    where->place_managed = nullptr;
    for (const auto& [bytes, value] : values) std::ranges::copy(value, bytes);
  });
  return make_module(where, image, {});
}

const std::map<std::string, std::shared_ptr<LibraryKernel>>& Library::kernels() {
  if (kernels_) return *kernels_;
  const hkc::ptx::Module source = compile(image).source;
  kernels_.emplace();
  for (const hkc::ptx::Function& function : source.functions) {
    if (!function.is_kernel || !function.defined) continue;
    const auto& kernel = (*kernels_)[function.name] = publish<LibraryKernel>();
    kernel->library = this;
    kernel->name = function.name;
  }
  return *kernels_;
}

std::shared_ptr<LoadedModule> load_module(const std::shared_ptr<Context>& context, const Image& image,
                                          const JitOptions& options) {
  wait_before_loading(*context);
  return make_module(context, image, options);
}

void unload_module(LoadedModule& module) {
  const Markers work = pending_work(*module.context);
  wait_until([&] { return reached(work); });
  withdraw(module);
}

std::shared_ptr<Function> function_of(const std::shared_ptr<LibraryKernel>& kernel,
                                      const std::shared_ptr<Context>& context) {
  auto function = kernel->library->module_in(context)->function(kernel->name);
  function->load();
  return function;
}

std::shared_ptr<Function> function_or_kernel(CUfunction handle, const std::shared_ptr<Context>& context) {
  if (const auto kernel = try_lookup<LibraryKernel>(handle)) return function_of(kernel, context);
  auto function = lookup<Function>(handle);
  require(function->context == context, CUDA_ERROR_INVALID_HANDLE);
  function->load();
  return function;
}

std::shared_ptr<Function> describe(const std::shared_ptr<LibraryKernel>& kernel, Device& device) {
  const auto specimen = std::make_shared<Specimen>();
  Function& function = specimen->function;
  for (const auto& [context, module] : kernel->library->modules) {
    if (const auto loaded = module.lock()) function.module = loaded.get();
  }
  if (function.module == nullptr) {
    instantiate(specimen->module, kernel->library->image, {}, specimen->host);
    function.module = &specimen->module;
  }
  function.kernel = function.module->code->find_kernel(kernel->name);
  function.settings = kernel->settings[device.ordinal];
  return {specimen, &function};
}

}  // namespace softgpu::driver
