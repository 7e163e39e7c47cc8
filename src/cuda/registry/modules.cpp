#include "src/cuda/registry/modules.h"

namespace hkc::cuda {

const std::shared_ptr<Kernel>& Module::kernel(CUcontext context, const std::string& name) {
  std::shared_ptr<Kernel>& kernel = kernels_[{context, name}];
  if (!kernel) kernel = std::make_shared<Kernel>(name);
  return kernel;
}

std::optional<CUfunc_cache> Module::cache_config(const std::string& kernel) const {
  const auto found = cache_configs_.find(kernel);
  return found == cache_configs_.end() ? std::nullopt : std::optional(found->second);
}

void Modules::add(void* handle, CUcontext context, std::shared_ptr<const Code> code) {
  if (const auto stale = module(handle)) remove(*stale);
  modules_[handle] = {std::make_shared<Module>(handle, context, std::move(code)), context};
  ++epoch_;
}

void Modules::add_instance(const void* handle, CUcontext context, const void* library) {
  const std::shared_ptr<Module> owner = module(library);
  if (!owner || module(handle) == owner) return;
  modules_[handle] = {owner, context};
  owner->other_handles_.push_back(handle);
}

void Modules::add_function(const void* handle, CUcontext context, const void* module_handle,
                           const std::string& name) {
  if (!module(module_handle)) add(const_cast<void*>(module_handle), context, std::make_shared<Code>());
  const std::shared_ptr<Module> owner = module(module_handle);
  FunctionHandle& entry = functions_[handle];
  if (entry.module == owner && entry.name == name) return;
  entry = {{owner, name}, context};
  owner->other_handles_.push_back(handle);
}

void Modules::remove(const Module& module) {
  // The driver reuses handles, so each may be another module's by now.
  const auto erase_from = [&](auto& table, const void* handle) {
    const auto found = table.find(handle);
    if (found != table.end() && found->second.module.get() == &module) table.erase(found);
  };
  for (const void* handle : module.other_handles_) {
    erase_from(functions_, handle);
    erase_from(modules_, handle);
  }
  erase_from(modules_, module.handle());
}

void Modules::forget_context(CUcontext context) {
  std::erase_if(functions_, [&](const auto& entry) { return entry.second.context == context; });
  std::erase_if(modules_, [&](const auto& entry) { return entry.second.context == context; });
  for (auto& [handle, function] : functions_) function.kernels.erase(context);
  for (auto& [handle, entry] : modules_) {
    entry.module->prepared_in_.erase(context);
    std::erase_if(entry.module->kernels_, [&](const auto& kernel) { return kernel.first.first == context; });
    std::erase_if(entry.module->other_handles_,
                  [&](const void* each) { return !functions_.contains(each) && !modules_.contains(each); });
  }
}

std::shared_ptr<Module> Modules::module(const void* handle) const {
  const auto found = modules_.find(handle);
  return found == modules_.end() ? nullptr : found->second.module;
}

const FunctionName* Modules::function(const void* handle) const {
  const auto found = functions_.find(handle);
  return found == functions_.end() ? nullptr : &found->second;
}

KnownKernel Modules::kernel(const void* function, CUcontext context) {
  const auto found = functions_.find(function);
  if (found == functions_.end()) return {};
  FunctionHandle& entry = found->second;
  if (entry.context != nullptr && entry.context != context) return {};
  std::shared_ptr<Kernel>& kernel = entry.kernels[context];
  if (!kernel) kernel = entry.module->kernel(context, entry.name);
  return {entry.module, kernel};
}

std::vector<std::shared_ptr<Module>> Modules::all() const {
  std::vector<std::shared_ptr<Module>> each;
  for (const auto& [handle, entry] : modules_) {
    if (handle == entry.module->handle()) each.push_back(entry.module);
  }
  return each;
}

}  // namespace hkc::cuda
