// Waiting for a stream, ending it, and the plain kinds of work.
#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda::api {
namespace {

// Asks the driver about `stream` with the app's own call. Empty if a stop may be behind its "finished".
std::optional<CUresult> ask_driver(DeviceLock& lock, Stream& stream, Call call) {
  const uint64_t stops = lock.freeze().stops();
  const Position position = stream.timeline().submitted();
  retarget(stream, call);
  const CUresult result = forward(lock, call);
  if (result == CUDA_SUCCESS) retire(lock, stream, position);
  if (result == CUDA_SUCCESS && stops != lock.freeze().stops()) return std::nullopt;
  return stream.context().answer_wait(result);
}

}  // namespace

CUresult sync_stream(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  while (true) {
    await_held(lock, *stream, Wait::like_driver);
    if (const std::optional<CUresult> result = ask_driver(lock, *stream, call)) return *result;
  }
}

CUresult query_stream(DeviceLock& lock, Call& call) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  while (!stream->is_behind(lock.order().next_ticket())) {
    if (const std::optional<CUresult> result = ask_driver(lock, *stream, call)) return *result;
    lock.pass_gate();  // "Not ready" would be wrong for a stream that has nothing to do.
  }
  return CUDA_ERROR_NOT_READY;
}

CUresult destroy_stream(DeviceLock& lock, Call& call) {
  Stream* stream = lock.registry().stream(call[arg::stream]);
  if (stream == nullptr) return forward(lock, call);
  if (lock.registry().is_destroyed(*stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->has_long() || stream->is_in(Subset::may_stick)) poll(lock, *stream);
  if (!stream->can_be_forgotten()) {
    lock.registry().remove_later(*stream);
    return CUDA_SUCCESS;
  }
  lock.registry().remove(*stream);
  lock.announce();
  return forward(lock, call);
}

CUresult enqueue(DeviceLock& lock, Call& call, bool may_wait) {
  const bool is_between_contexts = call.is(Id::k_cuMemcpy3DPeer) || call.is(Id::k_cuMemcpy3DPeerAsync);
  if (is_between_contexts) settle(lock, nullptr);
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  OpaqueWork work{.call = call, .may_wait = may_wait};
  return submit_in_turn(lock, *stream, work, Wait::added_by_hkc);
}

CUresult enqueue_by_value(DeviceLock& lock, Call& call, bool may_wait) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  OpaqueWork work{.call = call, .may_wait = may_wait};
  // A callback is told its stream, which must not be the stand-in.
  const bool shows_stream = call.is(Id::k_cuStreamAddCallback) && stream->type() == Stream::Type::per_thread;
  const bool has_target = call.has(arg::callback) ? call[arg::callback] != nullptr : call[arg::address] != 0;
  return submit_or_hold(lock, *stream, work, [&] { return has_target && !shows_stream; });
}

}  // namespace hkc::cuda::api
