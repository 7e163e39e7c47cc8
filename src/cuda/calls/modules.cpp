// Loading code, and learning which kernel each handle names. The app's modules load unchanged.
#include <algorithm>

#include "ptx-inject/fatbin/managed.h"
#include "src/base/file.h"
#include "src/base/settings/settings.h"
#include "src/cuda/blockers.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/order.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/prepare.h"

namespace hkc::cuda {
namespace {

using calls::is;
using driver::Call;
using driver::Id;

// The array of values follows that of names.
void add_jit_options(Code& code, const Call& call, size_t count_at, size_t names_at) {
  const auto* names = call.get<const CUjit_option*>(names_at);
  const auto* values = call.get<const uintptr_t*>(names_at + 1);
  for (unsigned i = 0; names != nullptr && values != nullptr && i < call.get<unsigned>(count_at); ++i) {
    code.jit_options.emplace_back(names[i], values[i]);
  }
}

Result<ptx::CodeImage> capture_file(const char* path) {
  const Result<std::string> bytes = read_file(path);
  return bytes ? ptx::capture_image(std::string_view(*bytes)) : bytes.error();
}

bool loads_file(const Call& call) {
  return is(call, Id::k_cuModuleLoad) || is(call, Id::k_cuLibraryLoadFromFile);
}

std::optional<std::string> managed_variable_in_file(const char* path) {
  const Result<std::string> bytes = read_file(path);
  return bytes ? ptx::find_managed_variable(std::string_view(*bytes)) : std::nullopt;
}

std::optional<std::string> managed_variable_in(const Call& call) {
  return loads_file(call) ? managed_variable_in_file(call.get<const char*>(1))
                          : ptx::find_managed_variable(call.get<const void*>(1));
}

std::shared_ptr<const Code> capture_code(const Call& call) {
  auto code = std::make_shared<Code>();
  if (settings().freeze == FreezeMode::drain) {
    code->image = error("it was loaded under HKC_FREEZE=drain");
  } else {
    code->image = loads_file(call) ? capture_file(call.get<const char*>(1))
                                   : ptx::capture_image(call.get<const void*>(1));
  }
  if (is(call, Id::k_cuModuleLoadDataEx)) add_jit_options(*code, call, 2, 3);
  if (is(call, Id::k_cuLibraryLoadData) || is(call, Id::k_cuLibraryLoadFromFile))
    add_jit_options(*code, call, 4, 2);
  return code;
}

CUcontext current_handle(Section& section) {
  const Context* context = current_context(section);
  return context != nullptr ? context->handle : nullptr;
}

void add_function(const void* handle, CUcontext context, const void* module, const std::string& name) {
  ledger().modules.add_function(handle, context, module, name);
  if (name.find("ncclDevKernel") != std::string::npos) note_nccl();  // Linked statically.
}

void add_enumerated(Section& section, const Call& call, CUcontext context) {
  const bool kernels = is(call, Id::k_cuLibraryEnumerateKernels);
  const auto* handles = call.get<void* const*>(0);
  const std::vector<std::string> names = section.in_driver([&] {
    unsigned count = 0;
    kernels ? HKC_CU(cuLibraryGetKernelCount)(&count, call.get<CUlibrary>(2))
            : HKC_CU(cuModuleGetFunctionCount)(&count, call.get<CUmodule>(2));
    std::vector<std::string> found(std::min(count, call.get<unsigned>(1)));
    for (size_t i = 0; i < found.size(); ++i) {
      const char* name = nullptr;
      const CUresult result = kernels ? HKC_CU(cuKernelGetName)(&name, static_cast<CUkernel>(handles[i]))
                                      : HKC_CU(cuFuncGetName)(&name, static_cast<CUfunction>(handles[i]));
      if (result == CUDA_SUCCESS) found[i] = name;
    }
    return found;
  });
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) add_function(handles[i], context, call.get<const void*>(2), names[i]);
  }
}

bool has_held_original(const std::string& name) {
  return ledger().held_count > 0 && ledger().any_stream(&Context::in_play, [&](const Stream& stream) {
    return std::any_of(stream.held.begin(), stream.held.end(), [&](const Held& held) {
      return held.opaque && held.opaque->kernel && held.opaque->kernel->name == name;
    });
  });
}

void add_link_input(Section& section, const Call& call) {
  const bool from_file = is(call, Id::k_cuLinkAddFile) || is(call, Id::k_cuLinkAddFile_v2);
  Result<ptx::CodeImage> input = section.in_driver([&] {
    return from_file ? capture_file(call.get<const char*>(2))
                     : ptx::capture_image(std::string_view(call.get<const char*>(2), call.word(3)));
  });
  const std::optional<std::string> managed = section.in_driver([&] {
    return from_file ? managed_variable_in_file(call.get<const char*>(2))
                     : ptx::find_managed_variable(std::string_view(call.get<const char*>(2), call.word(3)));
  });
  if (managed) note_managed_variable(*managed);
  Link& link = ledger().modules.open_links[call.get<const void*>(0)];
  add_jit_options(link.code, call, from_file ? 3 : 5, from_file ? 4 : 6);
  if (input) {
    link.inputs.push_back(std::move(input).value());
  } else {
    link.unreadable_input = input.error().within("it was linked from an input that hkc can't read");
  }
}

}  // namespace

CUresult calls::load_module(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  const bool library = is(call, Id::k_cuLibraryLoadData) || is(call, Id::k_cuLibraryLoadFromFile);
  CUcontext owner = library ? nullptr : current_handle(section);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  std::shared_ptr<const Code> code = modules.linked_code(call.get<const void*>(1));
  if (!code) code = section.in_driver([&] { return capture_code(call); });
  modules.add(*call.get<void**>(0), owner, std::move(code));
  if (const auto managed = section.in_driver([&] { return managed_variable_in(call); }))
    note_managed_variable(*managed);
  heed_unknown_imports(section);
  section.pass();
  if (Context* context = current_context(section)) prepare_all_if_eager(section, *context);
  return result;
}

CUresult calls::unload_module(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  const std::shared_ptr<Module> module = modules.module(call.get<const void*>(0));
  if (!module || module->handle != call.get<const void*>(0)) return forward(section, call);
  std::vector<std::pair<CUcontext, CUmodule>> side_modules;
  std::set<CUcontext> used_in;
  for (const auto& [key, kernel] : module->kernels) {
    used_in.insert(key.first);
    if (kernel->variants) side_modules.emplace_back(key.first, kernel->variants->module);
  }
  for (CUcontext handle : used_in) {
    if (const Context* context = known_context(handle)) finish(section, context);
  }
  if (module->has_variables) settle(section, nullptr);  // A held copy may name one.
  modules.remove(*module);
  if (module->has_variables) {
    ledger().allocations.remove_if([&](const Allocation& each) { return each.module == module.get(); });
  }
  return section.in_driver([&] {
    for (const auto& side : side_modules)
      call_in(side.first, [&] { return HKC_CU(cuModuleUnload)(side.second); });
    return driver::forward(call);
  });
}

CUresult calls::get_function(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  const bool any_context = is(call, Id::k_cuLibraryGetKernel) || is(call, Id::k_cuLibraryEnumerateKernels);
  CUcontext context = any_context ? nullptr : current_handle(section);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (is(call, Id::k_cuModuleEnumerateFunctions) || is(call, Id::k_cuLibraryEnumerateKernels)) {
    add_enumerated(section, call, context);
    return result;
  }
  const void* handle = *call.get<void**>(0);
  if (is(call, Id::k_cuLibraryGetModule)) {
    modules.add_instance(handle, context, call.get<const void*>(1));
  } else if (!is(call, Id::k_cuKernelGetFunction)) {
    add_function(handle, context, call.get<const void*>(1), call.get<const char*>(2));
  } else if (const Function* kernel = modules.function(call.get<const void*>(1))) {
    add_function(handle, context, kernel->module->handle, std::string(kernel->name));
  }
  return result;
}

CUresult calls::get_variable(Section& section, Call& call) {
  const Context* context = current_context(section);
  CUdeviceptr address = 0;
  size_t bytes = 0;
  // Either may be null, but not both.
  if (call.word(0) == 0 && call.word(1) != 0) call.set(0, &address);
  if (call.word(1) == 0 && call.word(0) != 0) call.set(1, &bytes);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  unsigned managed = is(call, Id::k_cuLibraryGetManaged);
  section.in_driver([&] {
    if (managed == 0)
      HKC_CU(cuPointerGetAttribute)(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    *call.get<const CUdeviceptr*>(0));
  });
  if (managed != 0) {
    note_managed_variable(call.get<const char*>(3));
  } else if (context != nullptr) {
    const std::shared_ptr<Module> module = ledger().modules.module(call.get<const void*>(2));
    ledger().allocations.add(*call.get<const CUdeviceptr*>(0), {*call.get<const size_t*>(1), Memory::variable,
                                                                context->handle, context->gpu, module.get()});
    if (module) module->has_variables = true;
  }
  return result;
}

CUresult calls::set_attribute(Section& section, Call& call) {
  Ledger& state = ledger();
  const void* handle = call.get<const void*>(is(call, Id::k_cuKernelSetAttribute) ? 2 : 0);
  // A held launch of the original must get the attributes that it was made with.
  if (const Function* function = state.modules.function(handle);
      function != nullptr && has_held_original(function->name)) {
    settle(section, nullptr);
  }
  const CUresult result = forward(section, call);
  ++state.attributes_epoch;
  const Function* function = state.modules.function(handle);
  const bool cache_config = is(call, Id::k_cuFuncSetCacheConfig) || is(call, Id::k_cuKernelSetCacheConfig);
  if (result == CUDA_SUCCESS && function != nullptr && cache_config) {
    function->module->cache_configs[function->name] = call.get<CUfunc_cache>(1);
  }
  return result;
}

CUresult calls::link(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  if (is(call, Id::k_cuLinkDestroy)) {
    modules.open_links.erase(call.get<const void*>(0));
    return forward(section, call);
  }
  size_t bytes = 0;
  if (is(call, Id::k_cuLinkComplete) && call.word(2) == 0) call.set(2, &bytes);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (is(call, Id::k_cuLinkCreate) || is(call, Id::k_cuLinkCreate_v2)) {
    add_jit_options((modules.open_links[*call.get<void**>(3)] = {}).code, call, 0, 1);
  } else if (!is(call, Id::k_cuLinkComplete)) {
    add_link_input(section, call);
  } else if (call.word(1) != 0) {
    Link link = modules.open_links[call.get<const void*>(0)];
    link.output.assign(*call.get<const char**>(1), *call.get<const size_t*>(2));
    modules.keep_output(std::move(link));
  }
  return result;
}

}  // namespace hkc::cuda
