#include "src/cuda/completion.h"

#include <algorithm>

#include "src/base/log.h"
#include "src/cuda/ledger.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda {
namespace {

constexpr size_t kSpareLaunches = 1024;
constexpr size_t kMarkersUnread = 32;
constexpr int kFailedPollsForFault = 3;
constexpr std::chrono::microseconds kShortestLaunch{1};

// `elapsed` covers all `count` launches and any idle time around them, so it can prove them short but only
// hint that one was long.
void learn(const Launch& launch, Clock::duration elapsed, uint64_t count) {
  if (launch.replayed) return;
  Kernel& kernel = *launch.kernel;
  const bool was_long = elapsed > count * kLongLaunch;
  if (launch.looks_short) return was_long ? kernel.length.was_wrong() : void();
  kernel.last_was_long = elapsed >= kShortLaunch;
  if (was_long) kernel.length.was_long();
  if (kernel.last_was_long) return;
  kernel.length.was_short(launch.inputs());
  kernel.trial_end = Clock::now() + kShortLaunch;
}

void retire_launches(Stream& stream, uint64_t seq, Clock::time_point not_before) {
  if (stream.pending.empty() || stream.pending.front()->seq > seq) return;
  const Clock::duration elapsed = Clock::now() - stream.pending_since;
  const uint64_t count = seq - stream.pending.front()->seq + 1;
  const auto end =
      std::ranges::find_if(stream.pending, [&](const auto& launch) { return launch->seq > seq; });
  Clock::duration expected{0};
  bool all_short = true;
  for (auto each = stream.pending.begin(); each != end; ++each) {
    expected += (*each)->expected;
    all_short = all_short && (*each)->looks_short;
  }
  // Each kernel's share of the time is taken to be what was expected.
  const double slowdown = static_cast<double>(elapsed.count()) / static_cast<double>(expected.count());
  for (auto each = stream.pending.begin(); each != end; ++each) {
    Launch& launch = **each;
    learn(launch, elapsed, count);
    if (all_short || elapsed < kShortLaunch) {
      launch.kernel->usual_time =
          std::clamp<Clock::duration>(std::chrono::duration_cast<Clock::duration>(launch.expected * slowdown),
                                      kShortestLaunch, kShortLaunch);
    }
    recycle(std::move(*each));
  }
  stream.pending.erase(stream.pending.begin(), end);
  stream.queued -= expected;
  if (stream.last_long <= seq) stream.last_long = 0;
  stream.pending_since = std::max(stream.pending_since, not_before);
}

// Counts a call of ours on one of the app's streams, which a capture has to wait for.
class OwnCall {
 public:
  explicit OwnCall(Context& context) : context_(context) { ++context.own_calls; }
  OwnCall(const OwnCall&) = delete;
  OwnCall& operator=(const OwnCall&) = delete;
  ~OwnCall() {
    if (--context_.own_calls == 0 && context_.about_to_capture > 0) ledger().gate.changed.notify_all();
  }

 private:
  Context& context_;
};

// Records one of our events at the end of `stream`. Null if that fails.
CUevent record_own_event(Section& section, Stream& stream, bool context_is_current) {
  Context& context = *stream.context;
  if (context.capturing && stream.reachable()) return nullptr;
  const OwnCall own_call(context);
  CUevent event = nullptr;
  if (!context.spare_events.empty()) {
    event = context.spare_events.back();
    context.spare_events.pop_back();
  }
  CUstream queue = stream.queue();
  const auto record = [&] {
    const CUresult created =
        event != nullptr ? CUDA_SUCCESS : HKC_CU(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
    return created != CUDA_SUCCESS ? created : HKC_CU(cuEventRecord)(event, queue);
  };
  const CUresult result =
      section.in_driver([&] { return context_is_current ? record() : call_in(context.handle, record); });
  if (result == CUDA_SUCCESS) return event;
  if (event != nullptr) context.spare_events.push_back(event);
  return nullptr;
}

void drop_first_marker(Stream& stream) {
  stream.context->spare_events.push_back(stream.markers.front().event);
  stream.markers.pop_front();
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
    CUevent event = stream.markers[index].event;
    const Clock::time_point asked = Clock::now();
    const CUresult answer = section.in_driver([&] {
      const RelaxedCapture relaxed;
      return HKC_CU(cuEventQuery)(event);
    });
    if (answer == CUDA_ERROR_NOT_READY) stream.markers[index].not_before = asked;
    return finished(stream, answer);
  };
  const size_t all = stream.markers.size();
  size_t count = all > 0 && reached(all - 1) ? all : 0;
  while (count + 1 < all && reached(count)) ++count;
  if (count == 0) return false;
  const Marker last = stream.markers[count - 1];
  while (count-- > 0) drop_first_marker(stream);
  retire(stream, last.position, last.not_before);
  return true;
}

}  // namespace

void defer(Context& context, CUresult result) {
  context.deferred = result;
  if (is_sticky(result)) context.fault = result;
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
  launch->stop_timing();
  auto& spare = ledger().spare_launches;
  if (spare.size() >= kSpareLaunches) return;
  launch->progress.reset();
  launch->replayed = false;
  spare.push_back(std::move(launch));
}

void retire(Stream& stream, Position position, Clock::time_point not_before) {
  stream.ops_finished = std::max(stream.ops_finished, position.ops);
  while (!stream.polling && !stream.markers.empty() && stream.markers.front().position.ops <= position.ops &&
         stream.markers.front().position.seq <= position.seq) {
    drop_first_marker(stream);
  }
  if (!stream.busy()) {
    stream.originals.clear();
    stream.original_launches = 0;
    stream.unmarked = {};
  }
  if (!stream.stopped()) retire_launches(stream, position.seq, not_before);
  ledger().gate.changed.notify_all();
}

bool mark(Section& section, Stream& stream) {
  const Pin pin(stream);
  Marker marker{nullptr, stream.submitted, Clock::now()};
  stream.marked_seq = marker.position.seq;
  stream.unmarked = {};
  marker.event = record_own_event(section, stream, true);
  if (marker.event == nullptr) return false;
  // Two threads may have recorded in either order, and poll_markers relies on the order of the list.
  if (stream.markers.empty() || stream.markers.back().position.ops <= marker.position.ops) {
    stream.markers.push_back(marker);
  } else {
    stream.context->spare_events.push_back(marker.event);
  }
  return true;
}

void mark_to_end(Section& section, Stream& stream) {
  if (stream.reachable() || is_marked_to_end(stream)) return;
  if (stream.markers.size() >= kMarkersUnread) poll(section, stream, true);
  if (mark(section, stream)) return;
  // Only this thread could begin a capture in its own stream.
  while (stream.busy()) {
    const Position position = stream.submitted;
    const CUresult result = section.in_driver([&] {
      return call_in(stream.context->handle,
                     [] { return HKC_CU(cuStreamSynchronize)(CU_STREAM_PER_THREAD); });
    });
    if (finished(stream, result)) retire(stream, position);
  }
}

bool poll(Section& section, Stream& stream, bool markers_only) {
  if (stream.polling || stream.context->capturing || stream.context->closing) return false;
  const Pin pin(stream);
  const OwnCall own_call(*stream.context);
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
  return any;
}

void outwait(Section& section, Stream& stream) {
  const Pin pin(stream);
  const Position position = stream.submitted;
  CUevent event = record_own_event(section, stream, false);
  if (event == nullptr) return;
  const CUresult result = section.in_driver([&] {
    const RelaxedCapture relaxed;
    return HKC_CU(cuEventSynchronize)(event);
  });
  stream.context->spare_events.push_back(event);
  if (finished(stream, result)) retire(stream, position);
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

}  // namespace hkc::cuda
