#include "src/cuda/modules.h"

namespace hkc::cuda {
namespace {

constexpr size_t kLinkOutputsKept = 32;

// `image` has no known size, so this must not read past the first difference, as memcmp may.
bool starts_with(const void* image, const std::string& bytes) {
  const auto* candidate = static_cast<const volatile char*>(image);
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (candidate[i] != bytes[i]) return false;
  }
  return true;
}

}  // namespace

const std::shared_ptr<Kernel>& Module::kernel(CUcontext in, const std::string& name) {
  std::shared_ptr<Kernel>& kernel = kernels[{in, name}];
  if (!kernel) {
    kernel = std::make_shared<Kernel>();
    kernel->name = name;
  }
  return kernel;
}

void Modules::add(void* handle, CUcontext context, std::shared_ptr<const Code> code) {
  if (const auto stale = module(handle)) remove(*stale);
  modules_[handle] = {std::make_shared<Module>(Module{handle, context, std::move(code)}), context};
  ++epoch;
}

void Modules::add_instance(const void* handle, CUcontext context, const void* library) {
  const std::shared_ptr<Module> owner = module(library);
  if (!owner || module(handle) == owner) return;
  modules_[handle] = {owner, context};
  owner->handles.push_back(handle);
}

void Modules::add_function(const void* handle, CUcontext context, const void* module_handle,
                           const std::string& name) {
  if (!module(module_handle)) add(const_cast<void*>(module_handle), context, std::make_shared<Code>());
  const std::shared_ptr<Module> owner = module(module_handle);
  Function& entry = functions_[handle];
  if (entry.module == owner && entry.name == name) return;
  entry = {owner, name, context};
  owner->handles.push_back(handle);
}

std::shared_ptr<Module> Modules::module(const void* handle) const {
  const auto found = modules_.find(handle);
  return found == modules_.end() ? nullptr : found->second.module;
}

Function* Modules::function(const void* handle) {
  const auto found = functions_.find(handle);
  return found == functions_.end() ? nullptr : &found->second;
}

std::vector<std::shared_ptr<Module>> Modules::all() const {
  std::vector<std::shared_ptr<Module>> each;
  for (const auto& [handle, entry] : modules_) {
    if (handle == entry.module->handle) each.push_back(entry.module);
  }
  return each;
}

void Modules::remove(const Module& module) {
  // The driver reuses handles, so each may be another module's by now.
  const auto erase_from = [&](auto& table, const void* handle) {
    const auto found = table.find(handle);
    if (found != table.end() && found->second.module.get() == &module) table.erase(found);
  };
  for (const void* handle : module.handles) {
    erase_from(functions_, handle);
    erase_from(modules_, handle);
  }
  erase_from(modules_, module.handle);
}

void Modules::forget_context(CUcontext context) {
  std::erase_if(functions_, [&](const auto& entry) { return entry.second.context == context; });
  std::erase_if(modules_, [&](const auto& entry) { return entry.second.context == context; });
  for (auto& [handle, function] : functions_) function.last_context = nullptr;
  for (auto& [handle, entry] : modules_) {
    entry.module->prepared_in.erase(context);
    std::erase_if(entry.module->kernels, [&](const auto& kernel) { return kernel.first.first == context; });
    std::erase_if(entry.module->handles,
                  [&](const void* each) { return !functions_.contains(each) && !modules_.contains(each); });
  }
}

void Modules::keep_output(Link link) {
  if (link.output.empty()) return;
  link.code.image = link.unreadable_input ? Result<ptx::CodeImage>(*link.unreadable_input)
                                          : Result<ptx::CodeImage>(ptx::linked_image(link.inputs));
  link_outputs_.emplace_front(std::move(link.output), std::make_shared<Code>(std::move(link.code)));
  if (link_outputs_.size() > kLinkOutputsKept) link_outputs_.pop_back();
}

std::shared_ptr<const Code> Modules::linked_code(const void* image) const {
  for (const auto& [output, code] : link_outputs_) {
    if (starts_with(image, output)) return code;
  }
  return nullptr;
}

}  // namespace hkc::cuda
