#include "src/device/completion.h"

#include "src/base/log.h"
#include "src/device/ledger.h"
#include "src/device/own_calls.h"

namespace hkc::device {
namespace {

constexpr size_t kSpareLaunches = 1024;
constexpr size_t kMarkersUnread = 32;
constexpr int kFailedPollsForFault = 3;

// `elapsed` covers all `count` launches and any idle time around them, so it can prove them short but only
// hint that one was long.
void learn(const Launch& launch, Clock::duration elapsed, uint64_t count) {
  if (launch.replayed) return;
  LengthEstimate& length = launch.kernel->length;
  if (launch.may_be_long && elapsed < kShortLaunch)
    length.was_short(launch.shape.threads(), launch.arguments);
  if (!launch.may_be_long && elapsed > count * kLongLaunch) length.was_wrong();
}

void retire_launches(Stream& stream, uint64_t seq) {
  if (stream.pending.empty() || stream.pending.front()->seq > seq) return;
  const Clock::time_point now = Clock::now();
  const uint64_t count = seq - stream.pending.front()->seq + 1;
  while (!stream.pending.empty() && stream.pending.front()->seq <= seq) {
    learn(*stream.pending.front(), now - stream.pending_since, count);
    recycle(std::move(stream.pending.front()));
    stream.pending.pop_front();
  }
  if (stream.last_long <= seq) stream.last_long = 0;
  stream.pending_since = now;
}

// Nothing more will run there, so nothing is left to wait for. Should the driver think otherwise, the app
// still hears of the launches that are dropped.
void give_up_on(Context& context, CUresult result) {
  context.fault = result;
  defer(context, result);
  for (const auto& stream : context.streams) {
    stream->stop = Stream::Stop::none;
    stream->seating.reset();
    retire(*stream, stream->submitted);
  }
}

bool finished(Stream& stream, CUresult answer) {
  if (answer == CUDA_SUCCESS || answer == CUDA_ERROR_NOT_READY) {
    stream.failed_polls = 0;
  } else if (is_sticky(answer) || ++stream.failed_polls >= kFailedPollsForFault) {
    give_up_on(*stream.context, answer);
  }
  return answer == CUDA_SUCCESS;
}

// A later marker answers for the earlier ones, so in a stream that keeps up one query is enough.
bool poll_markers(Section& section, Stream& stream) {
  const auto reached = [&](size_t index) {
    const Marker marker = stream.markers[index];
    const CUresult answer = section.in_driver([&] {
      const RelaxedCapture relaxed;
      return HKC_CU(cuEventQuery)(marker.event);
    });
    if (!finished(stream, answer)) return false;
    for (size_t i = 0; i <= index; ++i) {
      stream.context->spare_events.push_back(stream.markers.front().event);
      stream.markers.pop_front();
    }
    retire(stream, marker.position);
    return true;
  };
  if (stream.markers.empty()) return false;
  if (reached(stream.markers.size() - 1)) return true;
  bool any = false;
  while (stream.markers.size() > 1 && reached(0)) any = true;
  return any;
}

}  // namespace

void defer(Context& context, CUresult result) {
  context.deferred = result;
  if (is_sticky(result)) context.fault = result;
  ledger().work_has_failed = true;
}

bool is_sticky(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
  }
}

void recycle(std::unique_ptr<Launch> launch) {
  auto& spare = ledger().spare_launches;
  if (spare.size() >= kSpareLaunches) return;
  launch->progress.reset();
  launch->replayed = false;
  spare.push_back(std::move(launch));
}

void retire(Stream& stream, Position position) {
  stream.ops_finished = std::max(stream.ops_finished, position.ops);
  if (!stream.busy()) {
    stream.originals.clear();
    stream.original_launches = 0;
  }
  if (!stream.stopped()) retire_launches(stream, position.seq);
  ledger().gate.changed.notify_all();
}

bool mark(Section& section, Stream& stream) {
  const Pin pin(stream);
  auto& spare = stream.context->spare_events;
  Marker marker{nullptr, stream.submitted};
  if (!spare.empty()) {
    marker.event = spare.back();
    spare.pop_back();
  }
  stream.marked_seq = marker.position.seq;
  CUstream queue = stream.queue();
  const CUresult result = section.in_driver([&] {
    CUresult created = CUDA_SUCCESS;
    if (marker.event == nullptr) created = HKC_CU(cuEventCreate)(&marker.event, CU_EVENT_DISABLE_TIMING);
    return created != CUDA_SUCCESS ? created : HKC_CU(cuEventRecord)(marker.event, queue);
  });
  // Two threads may have recorded in either order, and poll_markers relies on the order of the list.
  const bool in_order = stream.markers.empty() || stream.markers.back().position.ops <= marker.position.ops;
  if (result == CUDA_SUCCESS && in_order) {
    stream.markers.push_back(marker);
  } else if (marker.event != nullptr) {
    spare.push_back(marker.event);
  }
  return result == CUDA_SUCCESS;
}

void mark_to_end(Section& section, Stream& stream) {
  if (stream.reachable() || is_marked_to_end(stream)) return;
  if (stream.markers.size() >= kMarkersUnread) poll(section, stream, true);
  if (mark(section, stream)) return;
  while (stream.busy()) synchronize(section, stream);
}

bool poll(Section& section, Stream& stream, bool markers_only) {
  if (stream.polling || stream.context->capturing || stream.context->closing) return false;
  const Pin pin(stream);
  stream.polling = true;
  bool any = poll_markers(section, stream);
  if (!markers_only && stream.busy() && stream.markers.empty() && stream.reachable()) {
    const Position position = stream.submitted;
    const uint64_t before = stream.ops_finished;
    CUstream queue = stream.queue();
    const CUresult answer = section.in_driver(
        [&] { return call_in(stream.context->handle, [&] { return HKC_CU(cuStreamQuery)(queue); }); });
    if (finished(stream, answer)) retire(stream, position);
    any = any || stream.ops_finished != before;
  }
  stream.polling = false;
  if (stream.context->about_to_capture > 0) section.announce();
  return any;
}

CUresult synchronize(Section& section, Stream& stream) {
  const Pin pin(stream);
  const Position position = stream.submitted;
  CUstream queue = stream.queue();
  const CUresult result = section.in_driver(
      [&] { return call_in(stream.context->handle, [&] { return HKC_CU(cuStreamSynchronize)(queue); }); });
  if (finished(stream, result)) retire(stream, position);
  return result;
}

void warn_of_long_originals(const Stream& stream, Clock::duration patience) {
  if (stream.originals.empty() ||
      Clock::now() - stream.originals_since < stream.original_launches * patience) {
    return;
  }
  for (const auto& kernel : stream.originals) {
    if (kernel->reason.advice.empty() || std::exchange(kernel->warned, true)) continue;
    log_warning("a checkpoint has to wait for {} to end: {}", demangle(kernel->name),
                kernel->reason.message());
  }
}

}  // namespace hkc::device
