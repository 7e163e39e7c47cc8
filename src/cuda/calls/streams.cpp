// Waiting for a stream, ending it, and the plain kinds of work.
#include "src/cuda/calls/calls.h"
#include "src/cuda/completion.h"
#include "src/cuda/submit.h"

namespace hkc::cuda {
namespace {

CUresult ask_stand_in(Section& section, const Stream& stream, driver::Call call) {
  aim_at(stream, call);
  return calls::forward(section, call);
}

// Asks the driver about `stream` with the app's own call. Empty if a freeze may be behind its "finished".
std::optional<CUresult> ask(Section& section, Stream& stream, const driver::Call& call) {
  const uint64_t epoch = ledger().stop_epoch;
  const Position position = stream.submitted;
  const CUresult result =
      stream.diverted ? ask_stand_in(section, stream, call) : calls::forward(section, call);
  if (result == CUDA_SUCCESS) retire(stream, position);
  if (result == CUDA_SUCCESS && epoch != ledger().stop_epoch) return std::nullopt;
  return calls::answer(*stream.context, result);
}

}  // namespace

CUresult calls::sync_stream(Section& section, Call& call) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  const Pin pin(*stream);
  while (true) {
    if (ledger().gate.closed || !is_clear(*stream)) await_held(section, *stream, Wait::as_driver_would);
    if (const std::optional<CUresult> result = ask(section, *stream, call)) return *result;
  }
}

CUresult calls::query_stream(Section& section, Call& call) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  if (is_behind(*stream, ledger().next_ticket)) return CUDA_ERROR_NOT_READY;
  const Pin pin(*stream);
  return ask(section, *stream, call).value_or(CUDA_ERROR_NOT_READY);
}

CUresult calls::destroy_stream(Section& section, Call& call) {
  const auto known = ledger().streams.find(call[arg::stream]);
  if (known == ledger().streams.end()) return forward(section, call);
  Stream& stream = *known->second;
  if (stream.destroyed) return CUDA_ERROR_INVALID_HANDLE;
  if (stream.has_long() || stream.may_be_stuck()) poll(section, stream);
  if (!stream.can_be_forgotten()) {
    destroy_later(stream);
    return CUDA_SUCCESS;
  }
  forget_stream(stream);
  return forward(section, call);
}

CUresult calls::enqueue(Section& section, Call& call, bool may_wait) {
  const bool between_contexts =
      call.is(driver::Id::k_cuMemcpy3DPeer) || call.is(driver::Id::k_cuMemcpy3DPeerAsync);
  if (between_contexts) settle(section, nullptr);
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  Opaque work{.call = call, .may_wait = may_wait};
  return submit_in_turn(section, *stream, work, Wait::of_our_own);
}

CUresult calls::enqueue_by_value(Section& section, Call& call, bool may_wait) {
  Stream* stream = stream_of(section, call);
  if (stream == nullptr) return forward(section, call);
  Opaque work{.call = call, .may_wait = may_wait};
  // A callback is told its stream, which must not be the stand-in.
  const bool shows_stream =
      call.is(driver::Id::k_cuStreamAddCallback) && stream->type == Stream::Type::per_thread;
  const bool has_target = call.has(arg::callback) ? call[arg::callback] != nullptr : call[arg::address] != 0;
  return submit_or_hold(section, *stream, work, [&](Opaque&) { return has_target && !shows_stream; });
}

}  // namespace hkc::cuda
