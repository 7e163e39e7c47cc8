// Calls that concern a whole context.
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/submit/completion.h"
#include "src/cuda/submit/waits.h"
#include "src/cuda/timing/stopwatch.h"

namespace hkc::cuda::api {
namespace {

void forget_context(DeviceLock& lock, Context& context) {
  lock.allocations().remove_if([&](const Allocation& each) { return each.context == context.handle(); });
  lock.modules().forget_context(context.handle());
  lock.registry().remove(context);
  lock.announce();
}

// Makes a call that may destroy the context, while the worker keeps out of it. If the call succeeds,
// `is_gone()` tells whether it has.
template <class IsGone>
CUresult close_context(DeviceLock& lock, CUcontext handle, const Call& call, IsGone is_gone) {
  Context* context = lock.registry().context(handle);
  if (context == nullptr) return forward(lock, call);
  context->set_closing(true);
  lock.pass_gate_when([&] { return !lock.worker().is_in(*context) && !lock.worker().is_destroying(); });
  bool destroyed = false;
  const CUresult result = lock.in_driver([&] {
    if (audit::active()) timing::pause_clock(handle);
    const CUresult closed = driver::forward(call);
    destroyed = closed == CUDA_SUCCESS && is_gone();
    if (audit::active()) timing::resume_clock(handle, destroyed);
    if (destroyed) memory_backend().context_ended(handle);
    return closed;
  });
  Registry::current_context_changed();
  if (Context* still_known = lock.registry().context(handle)) {
    still_known->set_closing(false);
    if (destroyed) forget_context(lock, *still_known);
  }
  return result;
}

bool is_primary_active(CUdevice gpu) {
  unsigned flags = 0;
  int active = 0;
  return HKC_CU(cuDevicePrimaryCtxGetState)(gpu, &flags, &active) == CUDA_SUCCESS && active != 0;
}

// Asked each time, since the runtime has private ways to retain it.
CUcontext active_primary(CUdevice gpu) {
  CUcontext handle = nullptr;
  if (!is_primary_active(gpu) || HKC_CU(cuDevicePrimaryCtxRetain)(&handle, gpu) != CUDA_SUCCESS)
    return nullptr;
  HKC_CU(cuDevicePrimaryCtxRelease_v2)(gpu);
  return handle;
}

}  // namespace

CUresult destroy_context(DeviceLock& lock, Call& call) {
  Registry::current_context_changed();
  if (const Context* context = lock.registry().context(call[arg::context])) drain(lock, context);
  return close_context(lock, call[arg::context], call, [] { return true; });
}

CUresult release_primary(DeviceLock& lock, Call& call) {
  const CUdevice gpu = call[arg::gpu];
  const bool resets = call.is(Id::k_cuDevicePrimaryCtxReset) || call.is(Id::k_cuDevicePrimaryCtxReset_v2);
  CUcontext handle = lock.in_driver([&] { return active_primary(gpu); });
  lock.pass_gate();
  if (const Context* context = lock.registry().context(handle))
    resets ? drain(lock, context) : settle(lock, context);
  return close_context(lock, handle, call, [&] { return resets || !is_primary_active(gpu); });
}

CUresult sync_context(DeviceLock& lock, Call& call) {
  CUcontext named = call.get_or(arg::context, nullptr);
  Context* context = named != nullptr ? lock.registry().context(named) : current_context(lock);
  if (context == nullptr) return forward(lock, call);
  const Pin keeps_context(Stream::of(context->queues().legacy()));
  while (true) {
    await_held(lock, *context);
    const uint64_t stops = lock.freeze().stops();
    std::vector<std::pair<Pin, Position>> waited_for;
    each_stream_of(*context, Subset::busy, [&](Stream& stream) {
      waited_for.emplace_back(Pin(stream), stream.timeline().submitted());
    });
    const CUresult result = forward(lock, call);
    if (result != CUDA_SUCCESS) return context->answer_wait(result);
    for (const auto& [stream, position] : waited_for) retire(lock, *stream, position);
    if (stops == lock.freeze().stops()) return context->answer_wait(result);
  }
}

CUresult drain_first(DeviceLock& lock, Call& call) {
  if (const Context* context = current_context(lock)) drain(lock, context);
  if (lock.app().has_peer_access) settle(lock, nullptr);
  return forward(lock, call);
}

CUresult settle_first(DeviceLock& lock, Call& call) {
  settle(lock, nullptr);
  return forward(lock, call);
}

}  // namespace hkc::cuda::api
