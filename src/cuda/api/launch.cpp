// Launching a kernel: as a Launch that a stop can take back where that is possible, and else as opaque work.
#include <algorithm>

#include "src/cuda/api/handlers.h"
#include "src/cuda/api/launch_request.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/queue/pacing.h"
#include "src/cuda/submit/audit_notes.h"
#include "src/cuda/submit/prepare.h"
#include "src/cuda/submit/reserve.h"
#include "src/cuda/submit/submit.h"
#include "src/cuda/submit/waiting_work.h"
#include "src/cuda/variants/variants.h"

namespace hkc::cuda::api {
namespace {

// CtaArrays take five bytes of pinned memory for each CTA, which a launch that looks short is not worth.
constexpr uint64_t kMostCtasIfShort = 1 << 20;
constexpr uint64_t kMostCtasIfLong = 1 << 26;
static_assert(kMostCtasIfLong <= ptx::abi::kMaxCtas);

// A cooperative launch says that its CTAs may wait for each other in any way, so it is stopped only at grid
// barriers. It fails unless all of them fit on the GPU, which must not first show at a resume.
bool allows_cooperation(DeviceLock& lock, const Context& context, const Kernel& kernel,
                        const LaunchRequest& request) {
  if (std::ranges::count(*request.attributes, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &CUlaunchAttribute::id) == 0)
    return true;
  // The driver's count of places leaves out a carveout that comes with the launch.
  if (!kernel.stops_as_grid() ||
      std::ranges::count(*request.attributes, CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                         &CUlaunchAttribute::id) != 0)
    return false;
  const uint64_t each = lock.in_driver([&, original = kernel.original(), variants = kernel.variants()] {
    return resident_on_multiprocessor(original, *variants, request.shape);
  });
  lock.pass_gate();
  return request.shape.ctas() <= each * context.limits().multiprocessors;
}

// Null if the request has to be opaque work.
std::unique_ptr<Launch> make_launch(DeviceLock& lock, Context& context, const KnownKernel& known,
                                    const LaunchRequest& request) {
  Kernel& kernel = *known.kernel;
  if (kernel.state() == Kernel::State::unprepared) {
    check_for_unknown_imports(lock);
    lock.pass_gate();
  }
  if (!may_use_variants(lock, context)) return nullptr;
  prepare_all_if_eager(lock, context);
  prepare(lock, context, *known.module, kernel);
  if (kernel.variants() == nullptr) return nullptr;
  refresh_limits(lock, context, *known.module, kernel);
  if (!kernel.limits().allow(request.shape) || !gpu_accepts(context.limits(), *request.attributes) ||
      !allows_cooperation(lock, context, kernel, request))
    return nullptr;

  const ptx::Variants& layout = kernel.variants()->layout;
  KernelArguments arguments(layout.plan.parameters, {layout.control, layout.seq});
  if (!request.copy_arguments(layout.plan.parameters, arguments)) return nullptr;
  const bool follows_write = kernel.history().note_device_writes(lock.app().device_writes);
  auto launch = std::make_unique<Launch>(known.kernel, request.shape, std::move(arguments), follows_write,
                                         *request.attributes);
  const uint64_t most_ctas = launch->may_be_long() ? kMostCtasIfLong : kMostCtasIfShort;
  return !kernel.can_resume() || request.shape.ctas() <= most_ctas ? std::move(launch) : nullptr;
}

// Submits or holds the launch. False if it has to be opaque work after all. Every wait may change what the
// earlier steps found, so each starts them again.
bool enqueue_launch(DeviceLock& lock, Stream& stream, std::unique_ptr<Launch> launch) {
  Context& context = stream.context();
  bool has_polled = false;
  while (may_use_variants(lock, context)) {
    const std::optional<LaunchForm> form = form_for(stream, *launch, lock.order().next_ticket());
    if (stream.is_launching()) {
      lock.pass_gate_when([&] { return !stream.is_launching(); });
    } else if (form != LaunchForm::original && !std::exchange(has_polled, true)) {
      poll_launches_ahead(lock, stream);
      launch->judge_length();
    } else if (form != LaunchForm::original && !is_reserved(stream, *launch)) {
      if (!can_reserve(stream, *launch) || !await_waiting_work(lock, context) ||
          !reserve_more(lock, stream, *launch))
        return false;
    } else if (form) {
      const bool launched = submit(lock, stream, launch, lock.order().take_ticket(), *form) == CUDA_SUCCESS;
      if (!launched) lock.pass_gate();
      return launched;
    } else if (can_hold(lock, stream)) {
      hold(lock, stream, std::move(launch));
      return true;
    } else {
      take_turn(lock, stream, Wait::like_driver);  // The driver's own queue is shorter than ours.
      lock.pass_gate_when([&] { return can_hold(lock, stream) || !may_use_variants(lock, context); });
    }
  }
  return false;
}

bool make_original_holdable(DeviceLock& lock, Context& context, const KnownKernel& known,
                            const LaunchRequest& request, OpaqueWork& work) {
  Kernel& kernel = *known.kernel;
  refresh_limits(lock, context, *known.module, kernel);
  if (!kernel.limits().allow(request.shape)) return false;
  if (!kernel.parameters()) {
    auto read = lock.in_driver([original = kernel.original()] { return read_parameters(original); });
    if (read) kernel.set_parameters(std::move(read).value());
    lock.pass_gate();
  }
  if (!kernel.parameters()) return false;
  KernelArguments arguments(*kernel.parameters());
  if (!request.copy_arguments(*kernel.parameters(), arguments)) return false;
  work.call.set(arg::parameters, arguments.pointers());
  work.call.set(arg::extra, nullptr);
  work.storage = std::move(arguments).release();
  return true;
}

}  // namespace

CUresult launch(DeviceLock& lock, Call& call) {
  if (call.has(arg::config) && call[arg::config] == nullptr) return forward(lock, call);
  const LaunchRequest request = LaunchRequest::of(call);
  // Its attributes may name events, whose uses must keep their order.
  if (!request.attributes && lock.order().has_held_uses()) settle(lock, nullptr);
  Stream* stream = find_stream(lock, request.stream, call.entry().per_thread);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  Context& context = stream->context();
  const KnownKernel known = current_context(lock) == &context
                                ? lock.modules().kernel(request.function, context.handle())
                                : KnownKernel{};

  const bool is_copyable = known.kernel && request.attributes;
  std::unique_ptr<Launch> launch = is_copyable ? make_launch(lock, context, known, request) : nullptr;
  if (launch && enqueue_launch(lock, *stream, std::move(launch))) return CUDA_SUCCESS;

  if (audit::active()) tell_audit_of_opaque(context, known.kernel.get());
  OpaqueWork work{.call = request.is_plain() ? request.as_call(stream->handle()) : call,
                  .ctas = std::clamp<uint64_t>(request.shape.ctas(), 1, UINT32_MAX),
                  .kernel = known.kernel};
  return submit_or_hold(lock, *stream, work, [&] {
    return known.kernel && request.is_plain() && make_original_holdable(lock, context, known, request, work);
  });
}

}  // namespace hkc::cuda::api
