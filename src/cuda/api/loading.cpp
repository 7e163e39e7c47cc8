// Loading, linking and unloading code. The app's modules load unchanged.
#include "ptx-inject/fatbin/managed.h"
#include "src/base/file.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/submit/prepare.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda::api {
namespace {

JitOptions jit_options_of(const Call& call) {
  JitOptions options;
  if (call.get_or(arg::options, nullptr) == nullptr || call[arg::option_values] == nullptr) return options;
  for (unsigned i = 0; i < call[arg::option_count]; ++i)
    options.emplace_back(call[arg::options][i], reinterpret_cast<uintptr_t>(call[arg::option_values][i]));
  return options;
}

// What we keep of the code that a call has given to the driver.
struct CodeInput {
  Result<ptx::CodeImage> image;
  std::optional<std::string> managed_variable;
};

// `source` is its bytes, or only their address.
template <class Source>
CodeInput inspect(Source source, bool wants_image) {
  return {wants_image ? cache::KeptPtx(settings().cache_dir).capture(source)
                      : error("it was loaded under HKC_FREEZE=drain"),
          ptx::find_managed_variable(source)};
}

Result<ptx::CodeImage> read_input(DeviceLock& lock, const Call& call, bool wants_image) {
  CodeInput input = lock.in_driver([&]() -> CodeInput {
    if (call.has(arg::path)) {
      const Result<std::string> bytes = read_file(call[arg::path]);
      return bytes ? inspect(std::string_view(*bytes), wants_image) : CodeInput{bytes.error()};
    }
    if (!call.has(arg::bytes)) return inspect(call[arg::image], wants_image);
    return inspect(std::string_view(static_cast<const char*>(call[arg::image]), call[arg::bytes]),
                   wants_image);
  });
  if (input.managed_variable) note_managed_variable(lock.app(), *input.managed_variable);
  return std::move(input.image);
}

}  // namespace

CUresult load_module(DeviceLock& lock, Call& call) {
  const bool is_library = call.is(Id::k_cuLibraryLoadData) || call.is(Id::k_cuLibraryLoadFromFile);
  CUcontext owner = is_library ? nullptr : current_context_handle(lock);
  const CUresult result = forward(lock, call);
  if (result != CUDA_SUCCESS) return result;
  std::shared_ptr<const Code> code =
      call.has(arg::image) ? lock.modules().links().code_of(call[arg::image]) : nullptr;
  Result<ptx::CodeImage> image = read_input(lock, call, !code && settings().freeze != FreezeMode::drain);
  if (!code) code = std::make_shared<Code>(Code{std::move(image), jit_options_of(call)});
  lock.modules().add(*call[arg::found], owner, std::move(code));
  check_for_unknown_imports(lock);
  lock.pass_gate();
  if (Context* context = current_context(lock)) prepare_all_if_eager(lock, *context);
  return result;
}

CUresult unload_module(DeviceLock& lock, Call& call) {
  const std::shared_ptr<Module> module = lock.modules().module(call[arg::module]);
  if (!module || module->handle() != call[arg::module]) return forward(lock, call);
  std::vector<std::pair<CUcontext, CUmodule>> side_modules;
  std::set<CUcontext> used_in;
  for (const auto& [key, kernel] : module->kernels()) {
    used_in.insert(key.first);
    if (kernel->variants() != nullptr) side_modules.emplace_back(key.first, kernel->variants()->module);
  }
  for (CUcontext handle : used_in) {
    if (const Context* context = lock.registry().context(handle)) drain(lock, context);
  }
  if (module->has_variables()) {
    settle(lock, nullptr);  // A held copy may name one.
    lock.allocations().remove_if([&](const Allocation& each) { return each.module == module.get(); });
  }
  lock.modules().remove(*module);
  return lock.in_driver([&] {
    for (const auto& side : side_modules)
      call_in(side.first, [&] { return HKC_CU(cuModuleUnload)(side.second); });
    return driver::forward(call);
  });
}

CUresult link(DeviceLock& lock, Call& call) {
  if (call.is(Id::k_cuLinkDestroy)) {
    lock.modules().links().end(call[arg::link]);
    return forward(lock, call);
  }
  size_t bytes = 0;
  if (call.is(Id::k_cuLinkComplete) && call[arg::bytes_out] == nullptr) call.set(arg::bytes_out, &bytes);
  const CUresult result = forward(lock, call);
  if (result != CUDA_SUCCESS) return result;
  if (call.is(Id::k_cuLinkCreate) || call.is(Id::k_cuLinkCreate_v2)) {
    lock.modules().links().begin(*call[arg::found], jit_options_of(call));
  } else if (!call.is(Id::k_cuLinkComplete)) {
    Result<ptx::CodeImage> input = read_input(lock, call, true);
    lock.modules().links().add_input(call[arg::link], std::move(input), jit_options_of(call));
  } else if (call[arg::found] != nullptr) {
    lock.modules().links().complete(call[arg::link],
                                    {static_cast<const char*>(*call[arg::found]), *call[arg::bytes_out]});
  }
  return result;
}

}  // namespace hkc::cuda::api
