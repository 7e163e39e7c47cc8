// Calls that concern the process or a whole context.
#include <cstdlib>

#include "src/cuda/backends/backends.h"
#include "src/cuda/blockers.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/completion.h"
#include "src/cuda/device.h"
#include "src/cuda/order.h"

namespace hkc::cuda {
namespace {

std::atomic<void (*)()> first_use_callback{nullptr};

// Exit handlers and destructors may still use CUDA, while the driver is being taken down under the worker.
// So all that is held goes to the driver now, and nothing is held or frozen again.
void at_exit() {
  Ledger& state = ledger();
  Section section(state.gate);
  if (!state.initialised || state.phase == Ledger::Phase::over ||
      state.checkpointer == std::this_thread::get_id())
    return;
  section.pass();
  state.forced_through = UINT64_MAX;
  calls::stop_rewriting(section);
  state.phase = Ledger::Phase::over;
  section.pass_when([&] { return state.worker_in == nullptr && !state.worker_reaping; });
}

// Runs `end`, which may destroy `context` and says whether it has, while the worker keeps out of it.
template <class End>
void while_closing(Section& section, Context& context, End end) {
  Ledger& state = ledger();
  CUcontext handle = context.handle;
  context.closing = true;
  section.pass_when([&] { return state.worker_in != &context && !state.worker_reaping; });
  const bool destroyed = section.in_driver([&] {
    const bool ended = end();
    if (ended) memory_backend().context_ended(handle);
    return ended;
  });
  current_context_changed();
  Context* still_known = known_context(handle);
  if (still_known == nullptr) return;
  still_known->closing = false;
  if (destroyed) forget_context(*still_known);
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

void on_first_use(void (*callback)()) { first_use_callback = callback; }

CUresult calls::init(Section& section, Call& call) {
  Ledger& state = ledger();
  if (void (*callback)() = first_use_callback;
      callback != nullptr && !std::exchange(state.first_use_told, true)) {
    section.in_driver(callback);
    section.pass();
  }
  std::vector<Error> blockers;
  const bool first = !state.initialised;
  const CUresult result = section.in_driver([&] {
    const CUresult started = driver::forward(call);
    if (started == CUDA_SUCCESS && first) blockers = driver_blockers();
    return started;
  });
  if (result != CUDA_SUCCESS || std::exchange(state.initialised, true)) return result;
  for (const Error& why : blockers) state.lasting_blockers.emplace(why.what, why);
  state.rewriting = blockers.empty();
  std::atexit(at_exit);  // After the driver's own, so that it runs before them.
  return result;
}

CUresult calls::destroy_context(Section& section, Call& call) {
  current_context_changed();
  if (const Context* context = known_context(call[arg::context])) finish(section, context);
  Context* context = known_context(call[arg::context]);
  if (context == nullptr) return forward(section, call);
  CUresult result = CUDA_SUCCESS;
  while_closing(section, *context, [&] { return (result = driver::forward(call)) == CUDA_SUCCESS; });
  return result;
}

CUresult calls::release_primary(Section& section, Call& call) {
  const CUdevice gpu = call[arg::gpu];
  const bool resets =
      call.is(driver::Id::k_cuDevicePrimaryCtxReset) || call.is(driver::Id::k_cuDevicePrimaryCtxReset_v2);
  CUcontext handle = section.in_driver([&] { return active_primary(gpu); });
  section.pass();
  if (const Context* context = known_context(handle))
    resets ? finish(section, context) : settle(section, context);
  Context* context = known_context(handle);
  if (context == nullptr) return forward(section, call);
  CUresult result = CUDA_SUCCESS;
  while_closing(section, *context, [&] {
    result = driver::forward(call);
    return result == CUDA_SUCCESS && (resets || !is_primary_active(gpu));
  });
  return result;
}

CUresult calls::answer(Context& context, CUresult result) {
  if (result == CUDA_SUCCESS) return std::exchange(context.deferred, CUDA_SUCCESS);
  if (is_sticky(result)) context.fault = result;
  return result;
}

CUresult calls::sync_context(Section& section, Call& call) {
  Ledger& state = ledger();
  CUcontext named = call.get_or(arg::context, nullptr);
  Context* context = named != nullptr ? known_context(named) : current_context(section);
  if (context == nullptr) return forward(section, call);
  const Pin keeps_context(*context->legacy);
  while (true) {
    await_held(section, *context);
    const uint64_t epoch = state.stop_epoch;
    std::vector<std::pair<Pin, Position>> waited_for;
    context->busy.each([&](Stream& stream) { waited_for.emplace_back(Pin(stream), stream.submitted); });
    const CUresult result = forward(section, call);
    if (result != CUDA_SUCCESS) return answer(*context, result);
    for (const auto& [stream, position] : waited_for) retire(*stream, position);
    // Otherwise it may be a freeze that ended the wait.
    if (epoch == state.stop_epoch) return answer(*context, result);
  }
}

CUresult calls::finish_first(Section& section, Call& call) {
  const Context* context = current_context(section);
  if (context != nullptr) finish(section, context);
  if (ledger().peer_access) settle(section, nullptr);
  return forward(section, call);
}

CUresult calls::settle_first(Section& section, Call& call) {
  settle(section, nullptr);
  return forward(section, call);
}

void calls::stop_rewriting(Section& section) {
  ledger().rewriting = false;
  settle(section, nullptr);
}

void calls::refuse(Section& section, const std::string& what, const Error& why) {
  ledger().lasting_blockers.emplace(what, why);
  stop_rewriting(section);
}

}  // namespace hkc::cuda
