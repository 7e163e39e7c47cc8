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

using driver::Call;
using driver::Id;

void add_jit_options(Code& code, const Call& call) {
  if (!call.has(arg::options) || call[arg::options] == nullptr || call[arg::option_values] == nullptr) return;
  for (unsigned i = 0; i < call[arg::option_count]; ++i) {
    code.jit_options.emplace_back(call[arg::options][i],
                                  reinterpret_cast<uintptr_t>(call[arg::option_values][i]));
  }
}

Result<ptx::CodeImage> capture_file(const char* path) {
  const Result<std::string> bytes = read_file(path);
  return bytes ? ptx::capture_image(std::string_view(*bytes)) : bytes.error();
}

std::optional<std::string> managed_variable_in_file(const char* path) {
  const Result<std::string> bytes = read_file(path);
  return bytes ? ptx::find_managed_variable(std::string_view(*bytes)) : std::nullopt;
}

std::optional<std::string> managed_variable_in(const Call& call) {
  return call.has(arg::path) ? managed_variable_in_file(call[arg::path])
                             : ptx::find_managed_variable(call[arg::image]);
}

std::shared_ptr<const Code> capture_code(const Call& call) {
  auto code = std::make_shared<Code>();
  if (settings().freeze == FreezeMode::drain) {
    code->image = error("it was loaded under HKC_FREEZE=drain");
  } else {
    code->image = call.has(arg::path) ? capture_file(call[arg::path]) : ptx::capture_image(call[arg::image]);
  }
  add_jit_options(*code, call);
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
  const bool kernels = call.has(arg::library);
  const void* owner = kernels ? static_cast<const void*>(call[arg::library]) : call[arg::plain_module];
  void* const* handles = call[arg::found];
  const std::vector<std::string> names = section.in_driver([&] {
    unsigned count = 0;
    kernels ? HKC_CU(cuLibraryGetKernelCount)(&count, call[arg::library])
            : HKC_CU(cuModuleGetFunctionCount)(&count, call[arg::plain_module]);
    std::vector<std::string> found(std::min(count, call[arg::count]));
    for (size_t i = 0; i < found.size(); ++i) {
      const char* name = nullptr;
      const CUresult result = kernels ? HKC_CU(cuKernelGetName)(&name, static_cast<CUkernel>(handles[i]))
                                      : HKC_CU(cuFuncGetName)(&name, static_cast<CUfunction>(handles[i]));
      if (result == CUDA_SUCCESS) found[i] = name;
    }
    return found;
  });
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) add_function(handles[i], context, owner, names[i]);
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
  const bool from_file = call.has(arg::path);
  const auto data = [&] {
    return std::string_view(static_cast<const char*>(call[arg::image]), call[arg::bytes]);
  };
  Result<ptx::CodeImage> input = section.in_driver(
      [&] { return from_file ? capture_file(call[arg::path]) : ptx::capture_image(data()); });
  const std::optional<std::string> managed = section.in_driver([&] {
    return from_file ? managed_variable_in_file(call[arg::path]) : ptx::find_managed_variable(data());
  });
  if (managed) note_managed_variable(*managed);
  Link& link = ledger().modules.open_links[call[arg::link]];
  add_jit_options(link.code, call);
  if (input) {
    link.inputs.push_back(std::move(input).value());
  } else {
    link.unreadable_input = input.error().within("it was linked from an input that hkc can't read");
  }
}

}  // namespace

CUresult calls::load_module(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  const bool library = call.is(Id::k_cuLibraryLoadData) || call.is(Id::k_cuLibraryLoadFromFile);
  CUcontext owner = library ? nullptr : current_handle(section);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  std::shared_ptr<const Code> code = call.has(arg::image) ? modules.linked_code(call[arg::image]) : nullptr;
  if (!code) code = section.in_driver([&] { return capture_code(call); });
  modules.add(*call[arg::found], owner, std::move(code));
  if (const auto managed = section.in_driver([&] { return managed_variable_in(call); }))
    note_managed_variable(*managed);
  heed_unknown_imports(section);
  section.pass();
  if (Context* context = current_context(section)) prepare_all_if_eager(section, *context);
  return result;
}

CUresult calls::unload_module(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  const std::shared_ptr<Module> module = modules.module(call[arg::module]);
  if (!module || module->handle != call[arg::module]) return forward(section, call);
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
  const bool any_context = call.is(Id::k_cuLibraryGetKernel) || call.is(Id::k_cuLibraryEnumerateKernels);
  CUcontext context = any_context ? nullptr : current_handle(section);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (call.has(arg::count)) {
    add_enumerated(section, call, context);
    return result;
  }
  const void* handle = *call[arg::found];
  if (call.is(Id::k_cuLibraryGetModule)) {
    modules.add_instance(handle, context, call[arg::module]);
  } else if (!call.is(Id::k_cuKernelGetFunction)) {
    add_function(handle, context, call[arg::module], call[arg::name]);
  } else if (const Function* kernel = modules.function(call[arg::kernel])) {
    add_function(handle, context, kernel->module->handle, std::string(kernel->name));
  }
  return result;
}

CUresult calls::get_variable(Section& section, Call& call) {
  const Context* context = current_context(section);
  CUdeviceptr address = 0;
  size_t bytes = 0;
  // Either may be null, but not both.
  if (call[arg::address_out] == nullptr && call[arg::bytes_out] != nullptr)
    call.set(arg::address_out, &address);
  if (call[arg::bytes_out] == nullptr && call[arg::address_out] != nullptr) call.set(arg::bytes_out, &bytes);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  unsigned managed = call.is(Id::k_cuLibraryGetManaged);
  section.in_driver([&] {
    if (managed == 0)
      HKC_CU(cuPointerGetAttribute)(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, *call[arg::address_out]);
  });
  if (managed != 0) {
    note_managed_variable(call[arg::name]);
  } else if (context != nullptr) {
    const std::shared_ptr<Module> module = ledger().modules.module(call[arg::module]);
    ledger().allocations.add(*call[arg::address_out], {*call[arg::bytes_out], Memory::variable,
                                                       context->handle, context->gpu, module.get()});
    if (module) module->has_variables = true;
  }
  return result;
}

CUresult calls::set_attribute(Section& section, Call& call) {
  Ledger& state = ledger();
  const void* handle = call[arg::kernel];
  // A held launch of the original must get the attributes that it was made with.
  if (const Function* function = state.modules.function(handle);
      function != nullptr && has_held_original(function->name)) {
    settle(section, nullptr);
  }
  const CUresult result = forward(section, call);
  ++state.attributes_epoch;
  const Function* function = state.modules.function(handle);
  if (result == CUDA_SUCCESS && function != nullptr && call.has(arg::cache_config)) {
    function->module->cache_configs[function->name] = call[arg::cache_config];
  }
  return result;
}

CUresult calls::link(Section& section, Call& call) {
  Modules& modules = ledger().modules;
  if (call.is(Id::k_cuLinkDestroy)) {
    modules.open_links.erase(call[arg::link]);
    return forward(section, call);
  }
  size_t bytes = 0;
  if (call.is(Id::k_cuLinkComplete) && call[arg::bytes_out] == nullptr) call.set(arg::bytes_out, &bytes);
  const CUresult result = forward(section, call);
  if (result != CUDA_SUCCESS) return result;
  if (call.is(Id::k_cuLinkCreate) || call.is(Id::k_cuLinkCreate_v2)) {
    add_jit_options((modules.open_links[*call[arg::found]] = {}).code, call);
  } else if (!call.is(Id::k_cuLinkComplete)) {
    add_link_input(section, call);
  } else if (call[arg::found] != nullptr) {
    Link link = modules.open_links[call[arg::link]];
    link.output.assign(static_cast<const char*>(*call[arg::found]), *call[arg::bytes_out]);
    modules.keep_output(std::move(link));
  }
  return result;
}

}  // namespace hkc::cuda
