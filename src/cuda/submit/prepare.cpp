#include "src/cuda/submit/prepare.h"

#include <cstdlib>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/submit/reserve.h"
#include "src/cuda/submit/waiting_work.h"
#include "src/cuda/variants/variants.h"
#include "src/driver/imports.h"

namespace hkc::cuda {
namespace {

// CUDA_MODULE_LOADING=EAGER also loads libraries with thousands of kernels, which would take hours.
constexpr size_t kMostKernelsUnasked = 256;

Origin origin_of(const Context& context, const Module& module) {
  return {module.handle(), module.is_library(), module.code(),
          context.gpu(),   context.limits(),    context.side_stream()};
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

bool may_use_variants(const DeviceLock& lock, Context& context) {
  return lock.app().allows_variants && !context.is_capturing() && !context.capture_waiters().any() &&
         !context.is_closing() && settings().freeze != FreezeMode::drain;
}

void check_for_unknown_imports(DeviceLock& lock) {
  if (!lock.app().is_initialised || !lock.app().allows_variants) return;
  const bool found = lock.in_driver([] {
    const std::optional<std::string> name = driver::new_unknown_import();
    if (name) {
      log_warning(
          "the program is linked to {}, which hkc does not know, so checkpoints wait for kernels to end",
          *name);
    }
    return name.has_value();
  });
  if (!found) return;
  lock.app().allows_variants = false;
  lock.order().force_through(lock.order().next_ticket());
  lock.registry().each_stream(Subset::active, [](Stream& stream) {
    if (!stream.is_stopped()) stream.fence_all();
  });
  lock.worker().wake();
}

void prepare(DeviceLock& lock, Context& context, const Module& module, Kernel& kernel) {
  if (kernel.state() == Kernel::State::prepared) return;
  const NoCancellation no_cancellation;
  if (kernel.state() == Kernel::State::unprepared && !await_waiting_work(lock, context)) return;
  lock.pass_gate_when([&] { return kernel.state() != Kernel::State::preparing; });
  if (kernel.state() == Kernel::State::prepared) return;
  kernel.begin_preparing();
  const Status memory = prepare_freeze_memory(lock, context);
  Built built = lock.in_driver([&, origin = origin_of(context, module)]() -> Built {
    if (!memory) return {std::nullopt, memory.error()};
    const RelaxedCapture relaxed;
    const Result<CUfunction> original = find_original(origin, kernel.name());
    return original ? build_variants(origin, kernel.name(), *original)
                    : Built{std::nullopt, original.error()};
  });
  kernel.finish_preparing(std::move(built.variants), std::move(built.reason));
  lock.announce();
  if (log_enabled(LogLevel::debug)) {
    lock.in_driver([&] {
      log_debug("{} {}: {}", demangle(kernel.name()), describe(kernel.freeze()), kernel.reason().message());
    });
  }
  lock.pass_gate();
}

void prepare_all_if_eager(DeviceLock& lock, Context& context) {
  if (!may_use_variants(lock, context) || !context.note_modules_epoch(lock.modules().epoch())) return;
  const bool asked = settings().compile == Compile::eager;
  if (!asked && !driver_loads_eagerly()) return;
  for (const std::shared_ptr<Module>& module : lock.modules().all()) {
    if (!module->is_loaded_in(context.handle()) || !module->note_prepared_in(context.handle())) continue;
    const std::vector<std::string> names =
        lock.in_driver([origin = origin_of(context, *module)] { return kernel_names(origin); });
    lock.pass_gate();
    if (!asked && names.size() > kMostKernelsUnasked) continue;
    for (const std::string& name : names) {
      if (lock.modules().module(module->handle()) != module) break;  // Another thread has unloaded it.
      const std::shared_ptr<Kernel> kernel = module->kernel(context.handle(), name);
      prepare(lock, context, *module, *kernel);
    }
  }
}

void refresh_limits(DeviceLock& lock, Context& context, const Module& module, Kernel& kernel) {
  const uint64_t epoch = lock.modules().attributes_epoch();
  if (kernel.has_limits_of(epoch)) return;
  const Origin origin = origin_of(context, module);
  const std::optional<CUfunc_cache> cache = module.cache_config(kernel.name());
  const LoadedVariants* variants = kernel.variants();
  Result<CUfunction> original = kernel.original();
  const Result<LaunchLimits> limits = lock.in_driver([&]() -> Result<LaunchLimits> {
    if (*original == nullptr) original = find_original(origin, kernel.name());
    return original ? copy_attributes(*original, variants, origin.gpu, cache) : original.error();
  });
  if (original) kernel.set_original(*original);
  // Variants that appeared meanwhile have yet to get the attributes.
  kernel.set_limits(limits ? *limits : LaunchLimits{}, kernel.variants() == variants ? epoch : 0);
  lock.pass_gate();
}

}  // namespace hkc::cuda
