#include "src/cuda/submit/completion.h"

#include "src/cuda/own_calls.h"

namespace hkc::cuda {
namespace {

constexpr size_t kMostMarkersUnread = 32;
constexpr int kFailedPollsForFault = 3;

// Counts a call of ours on one of the app's streams, which a capture has to wait for.
class OwnCall {
 public:
  OwnCall(DeviceLock& lock, Context& context)
      : lock_(lock), context_(context), use_(context.own_calls().enter()) {}
  OwnCall(const OwnCall&) = delete;
  OwnCall& operator=(const OwnCall&) = delete;
  ~OwnCall() {
    if (context_.capture_waiters().any()) lock_.announce();
  }

 private:
  DeviceLock& lock_;
  Context& context_;
  UseCount::Use use_;
};

// Records one of our events at the end of `stream`. Null if that fails.
CUevent record_own_event(DeviceLock& lock, Stream& stream, bool context_is_current) {
  Context& context = stream.context();
  if (context.is_capturing() && stream.is_reachable()) return nullptr;
  const OwnCall own_call(lock, context);
  CUevent event = context.take_spare_event();
  const auto record = [&event, target = stream.target()] {
    const CUresult created =
        event != nullptr ? CUDA_SUCCESS : HKC_CU(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
    return created != CUDA_SUCCESS ? created : HKC_CU(cuEventRecord)(event, target);
  };
  const CUresult result =
      lock.in_driver([&] { return context_is_current ? record() : call_in(context.handle(), record); });
  if (result == CUDA_SUCCESS) return event;
  if (event != nullptr) context.add_spare_event(event);
  return nullptr;
}

// Nothing more will run there, so nothing is left to wait for. Should the driver think otherwise, the app
// still hears of the launches that are dropped.
void give_up_on(DeviceLock& lock, Context& context, CUresult result) {
  context.give_up(result);
  for (const Subset subset : {Subset::active, Subset::busy}) {
    each_stream_of(context, subset, [&](Stream& stream) {
      stream.give_up();
      retire(lock, stream, stream.timeline().submitted());
    });
  }
}

bool says_finished(DeviceLock& lock, Stream& stream, CUresult answer) {
  const int failures = stream.count_failed_polls(answer != CUDA_SUCCESS && answer != CUDA_ERROR_NOT_READY);
  if (is_sticky(answer) || failures >= kFailedPollsForFault) give_up_on(lock, stream.context(), answer);
  return answer == CUDA_SUCCESS;
}

// A later marker answers for the earlier ones, so in a stream that keeps up one query is enough.
bool poll_markers(DeviceLock& lock, Stream& stream) {
  Markers& markers = stream.markers();
  const auto is_reached = [&](size_t index) {
    const Clock::time_point asked = Clock::now();
    const CUresult answer = lock.in_driver([event = markers[index].event] {
      const RelaxedCapture relaxed;
      return HKC_CU(cuEventQuery)(event);
    });
    if (answer == CUDA_ERROR_NOT_READY) markers[index].not_before = asked;
    return says_finished(lock, stream, answer);
  };
  const size_t all = markers.size();
  size_t reached = all > 0 && is_reached(all - 1) ? all : 0;
  while (reached + 1 < all && is_reached(reached)) ++reached;
  if (reached == 0) return false;
  const Marker last = markers[reached - 1];
  markers.drop_first(reached);
  retire(lock, stream, last.position, last.not_before);
  return true;
}

bool poll_stream(DeviceLock& lock, Stream& stream) {
  const Position position = stream.timeline().submitted();
  const bool is_news = !stream.timeline().has_finished(position.ops);
  const CUresult answer = lock.in_driver([context = stream.context().handle(), target = stream.target()] {
    return call_in(context, [&] { return HKC_CU(cuStreamQuery)(target); });
  });
  if (says_finished(lock, stream, answer)) retire(lock, stream, position);
  return is_news && stream.timeline().has_finished(position.ops);
}

}  // namespace

void retire(DeviceLock& lock, Stream& stream, Position position, Clock::time_point not_before) {
  stream.note_finished(position, not_before);
  lock.announce();
}

bool mark(DeviceLock& lock, Stream& stream) {
  const Pin pin(stream);
  Marker marker{nullptr, stream.timeline().submitted(), Clock::now()};
  stream.markers().note_marking(marker.position.seq);
  marker.event = record_own_event(lock, stream, true);
  if (marker.event != nullptr) stream.markers().add(marker);
  return marker.event != nullptr;
}

void mark_to_end(DeviceLock& lock, Stream& stream) {
  if (stream.is_reachable() || stream.is_marked_to_end()) return;
  if (stream.markers().size() >= kMostMarkersUnread) poll(lock, stream, Ask::markers);
  if (mark(lock, stream)) return;
  // Only this thread could begin a capture in its own stream.
  while (stream.is_busy()) {
    const Position position = stream.timeline().submitted();
    const CUresult result = lock.in_driver([context = stream.context().handle()] {
      return call_in(context, [] { return HKC_CU(cuStreamSynchronize)(CU_STREAM_PER_THREAD); });
    });
    if (says_finished(lock, stream, result)) retire(lock, stream, position);
  }
}

bool poll(DeviceLock& lock, Stream& stream, Ask ask) {
  Context& context = stream.context();
  if (stream.markers().readers().any() || context.is_capturing() || context.is_closing()) return false;
  const Pin pin(stream);
  const OwnCall own_call(lock, context);
  const UseCount::Use reading = stream.markers().readers().enter();
  const bool any = poll_markers(lock, stream);
  const bool has_unmarked_work = stream.is_busy() && stream.markers().size() == 0 && stream.is_reachable();
  return (ask == Ask::markers_and_stream && has_unmarked_work && poll_stream(lock, stream)) || any;
}

void wait_in_driver(DeviceLock& lock, Stream& stream) {
  const Pin pin(stream);
  const Position position = stream.timeline().submitted();
  CUevent event = record_own_event(lock, stream, false);
  if (event == nullptr) return;
  const CUresult result = lock.in_driver([&] {
    const RelaxedCapture relaxed;
    return HKC_CU(cuEventSynchronize)(event);
  });
  stream.context().add_spare_event(event);
  if (says_finished(lock, stream, result)) retire(lock, stream, position);
}

}  // namespace hkc::cuda
