#include "src/cuda/prepare.h"

#include <algorithm>
#include <cstdlib>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/variants.h"
#include "src/cuda/waiting_work.h"
#include "src/driver/imports.h"

namespace hkc::cuda {
namespace {

// CUDA_MODULE_LOADING=EAGER also loads libraries with thousands of kernels, which would take hours.
constexpr size_t kMostKernelsUnasked = 256;

Origin origin_of(const Context& context, const Module& module) {
  return {module.handle,  module.context == nullptr, module.code, context.gpu,
          context.limits, context.memory.side};
}

bool driver_loads_eagerly() {
  static const bool eager = [] {
    const char* mode = getenv("CUDA_MODULE_LOADING");
    return mode != nullptr && std::string_view(mode) == "EAGER";
  }();
  return eager;
}

std::string_view describe(ptx::Freeze freeze) {
  switch (freeze) {
    case ptx::Freeze::inflight: return "freezes in flight";
    case ptx::Freeze::cta: return "freezes between CTAs";
    case ptx::Freeze::drain: return "runs to its end";
    case ptx::Freeze::original: break;
  }
  return "runs as the original";
}

}  // namespace

bool may_rewrite(const Context& context) {
  return ledger().rewriting && !context.capturing && context.about_to_capture == 0 && !context.closing &&
         settings().freeze != FreezeMode::drain;
}

void heed_unknown_imports(Section& section) {
  Ledger& state = ledger();
  if (!state.initialised || !state.rewriting) return;
  const bool found = section.in_driver([] {
    const std::optional<std::string> name = driver::new_unknown_import();
    if (name) {
      log_warning(
          "the program is linked to {}, which hkc does not know, so checkpoints wait for kernels to end",
          *name);
    }
    return name.has_value();
  });
  if (!found) return;
  state.rewriting = false;
  state.forced_through = std::max(state.forced_through, state.next_ticket);
  state.any_stream(&Context::in_play, [](Stream& stream) {
    if (!stream.stopped()) stream.fence_all();
    return false;
  });
  state.wake_worker();
}

void prepare(Section& section, Context& context, const Module& module, Kernel& kernel) {
  const NoCancellation no_cancellation;
  if (kernel.state == Kernel::State::unseen && !outwait_waiting_work(section, context)) return;
  section.pass_when([&] { return kernel.state != Kernel::State::preparing; });
  if (kernel.state == Kernel::State::prepared) return;
  kernel.state = Kernel::State::preparing;
  const Status memory = prepare_freeze_memory(section, context);
  const Origin origin = origin_of(context, module);
  Built built = section.in_driver([&]() -> Built {
    if (!memory) return {std::nullopt, memory.error()};
    const RelaxedCapture relaxed;
    const Result<CUfunction> original = find_original(origin, kernel.name);
    return original ? build_variants(origin, kernel.name, *original) : Built{std::nullopt, original.error()};
  });
  kernel.variants = std::move(built.variants);
  kernel.reason = std::move(built.reason);
  if (kernel.variants) kernel.length = LengthEstimate(kernel.variants->layout.plan);
  kernel.limits_epoch = 0;
  kernel.state = Kernel::State::prepared;
  section.announce();
  if (log_enabled(LogLevel::debug)) {
    section.in_driver([&] {
      log_debug("{} {}: {}", demangle(kernel.name), describe(kernel.freeze()), kernel.reason.message());
    });
  }
  section.pass();
}

void prepare_all_if_eager(Section& section, Context& context) {
  Ledger& state = ledger();
  if (context.prepared_epoch == state.modules.epoch || !may_rewrite(context)) return;
  context.prepared_epoch = state.modules.epoch;
  const bool asked = settings().compile == Compile::eager;
  if (!asked && !driver_loads_eagerly()) return;
  for (const std::shared_ptr<Module>& module : state.modules.all()) {
    const bool elsewhere = module->context != nullptr && module->context != context.handle;
    if (elsewhere || !module->prepared_in.insert(context.handle).second) continue;
    const Origin origin = origin_of(context, *module);
    const std::vector<std::string> names = section.in_driver([&] { return kernel_names(origin); });
    section.pass();
    if (!asked && names.size() > kMostKernelsUnasked) continue;
    for (const std::string& name : names) {
      if (state.modules.module(module->handle) != module) break;  // Another thread has unloaded it.
      const std::shared_ptr<Kernel> kernel = module->kernel(context.handle, name);
      prepare(section, context, *module, *kernel);
    }
  }
}

void refresh_limits(Section& section, Context& context, const Module& module, Kernel& kernel) {
  const uint64_t epoch = ledger().attributes_epoch;
  if (kernel.limits_epoch == epoch) return;
  const Origin origin = origin_of(context, module);
  const auto config = module.cache_configs.find(kernel.name);
  const auto cache = config == module.cache_configs.end() ? std::nullopt : std::optional(config->second);
  const Loaded* variants = kernel.variants ? &*kernel.variants : nullptr;
  Result<CUfunction> original = kernel.original;
  const Result<Limits> limits = section.in_driver([&]() -> Result<Limits> {
    if (*original == nullptr) original = find_original(origin, kernel.name);
    return original ? copy_attributes(*original, variants, origin.gpu, cache) : original.error();
  });
  if (original) kernel.original = *original;
  kernel.limits = limits ? *limits : Limits{};
  kernel.checked = {};
  // Variants that appeared meanwhile have yet to get the attributes.
  if (kernel.variants.has_value() == (variants != nullptr)) kernel.limits_epoch = epoch;
  section.pass();
}

}  // namespace hkc::cuda
