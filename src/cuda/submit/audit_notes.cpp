#include "src/cuda/submit/audit_notes.h"

#include "src/base/settings/settings.h"

namespace hkc::cuda {
namespace {

void note_launch(const Context& context, std::string_view name, ptx::Freeze freeze, std::string_view reason) {
  constexpr std::array kWords{"inflight", "cta", "drain", "original"};
  const GpuLimits& gpu = context.limits();
  audit::note_launch(
      {name, kWords[static_cast<size_t>(freeze)], reason, gpu.multiprocessors, gpu.threads, gpu.ctas});
}

}  // namespace

void tell_audit(const Context& context, const Kernel& kernel, LaunchForm form) {
  if (form == LaunchForm::original)
    return note_launch(context, kernel.name(), ptx::Freeze::original, "it looked short");
  note_launch(context, kernel.variants()->layout.run, kernel.freeze(), kernel.reason().message());
}

void tell_audit_of_opaque(const Context& context, const Kernel* kernel) {
  std::string reason =
      settings().freeze == FreezeMode::drain ? "HKC_FREEZE is drain" : "this kind of launch runs to its end";
  if (kernel != nullptr && kernel->state() == Kernel::State::prepared && kernel->variants() == nullptr)
    reason = kernel->reason().message();
  note_launch(context, kernel != nullptr ? kernel->name() : "", ptx::Freeze::original, reason);
}

}  // namespace hkc::cuda
