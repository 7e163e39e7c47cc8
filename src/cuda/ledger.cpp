#include "src/cuda/ledger.h"

#include <pthread.h>

#include <algorithm>

#include "src/cuda/order.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/worker.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

// Spares each launch a cuCtxGetCurrent.
struct CurrentContext {
  Context* context;
  uint64_t epoch;
};
[[gnu::tls_model("initial-exec")]] thread_local CurrentContext current{nullptr, 0};
[[gnu::tls_model("initial-exec")]] thread_local uint64_t thread_number = 0;

struct EndsPerThreadStreams {
  ~EndsPerThreadStreams() {
    const Section section(ledger().gate);
    for (const auto& context : ledger().contexts) {
      const auto own = context->per_thread.find(thread_number);
      if (own != context->per_thread.end()) destroy_later(*own->second);
    }
  }
};

Stream& add_stream(Context& context, Stream::Type type, CUstream handle) {
  Stream& stream = *context.streams.emplace_back(std::make_unique<Stream>());
  stream.context = &context;
  stream.type = type;
  stream.handle = handle;
  stream.place = context.streams.size() - 1;
  return stream;
}

std::unique_ptr<Context> describe_context(CUcontext handle) {
  auto context = std::make_unique<Context>();
  context->handle = handle;
  driver::check(call_in(handle, [&] { return HKC_CU(cuCtxGetDevice)(&context->gpu); }), "no device");
  const auto read = [&](CUdevice_attribute attribute) {
    return static_cast<uint32_t>(driver::gpu_attribute(context->gpu, attribute));
  };
  context->limits = {driver::gpu_sm(context->gpu),
                     read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                     read(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
                     read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                     read(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
                     read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
                     read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  context->legacy = &add_stream(*context, Stream::Type::legacy, CU_STREAM_LEGACY);
  return context;
}

Context* find_context(Section& section, CUcontext handle) {
  if (Context* known = known_context(handle)) return known;
  auto described = section.in_driver([&] { return attempt([&] { return describe_context(handle); }); });
  section.pass();
  if (Context* known = known_context(handle)) return known;
  if (!described) return nullptr;
  start_worker();
  return ledger().contexts.emplace_back(std::move(*described)).get();
}

Stream* per_thread_stream(Context& context) {
  if (const auto own = context.per_thread.find(thread_number); own != context.per_thread.end()) {
    Stream* stream = own->second;
    if (stream->is_idle()) stream->diverted = false;
    stream->destroyed = false;  // Exit handlers run after the main thread's destructors.
    return stream;
  }
  if (thread_number == 0) {
    static uint64_t threads = 0;
    thread_number = ++threads;
    static thread_local EndsPerThreadStreams at_thread_exit;
  }
  Stream& stream = add_stream(context, Stream::Type::per_thread, CU_STREAM_PER_THREAD);
  stream.owner = thread_number;
  return context.per_thread[thread_number] = &stream;
}

[[gnu::noinline]] Stream* created_stream(Section& section, CUstream handle) {
  Ledger& state = ledger();
  if (const auto known = state.streams.find(handle); known != state.streams.end())
    return state.last_stream = known->second;
  CUcontext owner = nullptr;
  unsigned flags = 0;
  const bool valid = section.in_driver([&] {
    return HKC_CU(cuStreamGetCtx)(handle, &owner) == CUDA_SUCCESS &&
           HKC_CU(cuStreamGetFlags)(handle, &flags) == CUDA_SUCCESS;
  });
  section.pass();
  Context* context = valid ? find_context(section, owner) : nullptr;
  if (context == nullptr) return nullptr;
  Stream*& entry = state.streams[handle];
  const auto type =
      (flags & CU_STREAM_NON_BLOCKING) != 0 ? Stream::Type::non_blocking : Stream::Type::blocking;
  if (entry == nullptr) entry = &add_stream(*context, type, handle);
  return entry;
}

}  // namespace

std::atomic<Ledger*> detail::the_ledger{nullptr};

Ledger& detail::create_ledger() {
  // A forked child has none of the driver's state, and may have been forked while the lock was held.
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] {
    the_ledger = nullptr;
    current_context_changed();
  });
  auto* fresh = new Ledger;
  Ledger* first = nullptr;
  if (the_ledger.compare_exchange_strong(first, fresh)) return *fresh;
  delete fresh;
  return *first;
}

Context* known_context(CUcontext handle) {
  for (const auto& context : ledger().contexts) {
    if (context->handle == handle) return context.get();
  }
  return nullptr;
}

void current_context_changed() { current.epoch = 0; }

bool is_own_per_thread(const Stream& stream) {
  return stream.type == Stream::Type::per_thread && stream.owner == thread_number;
}

Context* current_context(Section& section) {
  if (current.epoch == ledger().context_epoch) return current.context;
  CUcontext handle = nullptr;
  const CUresult result = section.in_driver([&] { return HKC_CU(cuCtxGetCurrent)(&handle); });
  section.pass();
  Context* context = result == CUDA_SUCCESS && handle != nullptr ? find_context(section, handle) : nullptr;
  if (context != nullptr) current = {context, ledger().context_epoch};
  return context;
}

Stream* find_stream(Section& section, CUstream handle, bool per_thread) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    Stream* last = ledger().last_stream;
    return last != nullptr && last->handle == handle ? last : created_stream(section, handle);
  }
  Context* context = current_context(section);
  if (context == nullptr) return nullptr;
  const bool legacy = handle == CU_STREAM_LEGACY || (handle == nullptr && !per_thread);
  return legacy ? context->legacy : per_thread_stream(*context);
}

Stream* stream_of(Section& section, const driver::Call& call) {
  return find_stream(section, call.get_or(arg::stream, nullptr), call.entry().per_thread);
}

void capture_ended(const Stream& stream) {
  Ledger& state = ledger();
  if (std::erase(state.captures, &stream) == 0 || !state.captures.empty()) return;
  for (const auto& context : state.contexts) context->capturing = false;
  state.gate.changed.notify_all();
}

void destroy_later(Stream& stream) {
  stream.destroyed = true;
  stream.context->destroyed.add(stream);
}

void forget_stream(Stream& stream) {
  Context& context = *stream.context;
  capture_ended(stream);
  if (stream.lane) context.memory.spare_lanes.push_back(std::move(*stream.lane));
  for (const Marker& marker : stream.markers) context.spare_events.push_back(marker.event);
  for (const auto& launch : stream.pending) launch->stop_timing();
  ledger().streams.erase(stream.handle);
  ledger().last_stream = nullptr;
  release_pool(stream);
  context.per_thread.erase(stream.owner);
  context.busy.remove(stream);
  context.in_play.remove(stream);
  context.may_be_stuck.remove(stream);
  context.destroyed.remove(stream);
  const size_t place = context.streams.back()->place = stream.place;
  std::swap(context.streams[place], context.streams.back());
  context.streams.pop_back();
}

void forget_context(Context& context) {
  Ledger& state = ledger();
  bool pinned = false;
  for (const auto& stream : context.streams) {
    // Anything left is from a thread that raced the context's end. One that waits takes its own place out.
    while (!stream->held.empty() && !stream->held.front().is_place()) pop_held(*stream);
    capture_ended(*stream);
    state.streams.erase(stream->handle);
    pinned = pinned || stream->pins > 0;
  }
  state.allocations.remove_if([&](const Allocation& each) { return each.context == context.handle; });
  state.modules.forget_context(context.handle);
  state.last_stream = nullptr;
  ++state.context_epoch;
  const auto entry = std::find_if(state.contexts.begin(), state.contexts.end(),
                                  [&](const auto& other) { return other.get() == &context; });
  if (pinned) state.abandoned_contexts.push_back(std::move(*entry));
  state.contexts.erase(entry);
}

}  // namespace hkc::cuda
