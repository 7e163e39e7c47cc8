#include "src/cuda/timing/stopwatch.h"

#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "src/audit/journal.h"
#include "src/base/log.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda::timing {
namespace {

constexpr uint64_t kLapsBetweenCollections = 128;
// The driver gives a time as a float, which is coarse if the two events lie far apart.
constexpr int64_t kOldestReferenceNs = 500'000'000;
constexpr uint64_t kPatienceNs = 10'000'000'000;

struct Lap {
  Work work;
  uint64_t queued = 0;
  Event start;
  Event end;
};

struct ContextClock {
  std::vector<CUevent> spare;
  Event reference;
  int64_t reference_time = 0;
  bool is_paused = false;
  std::map<CUstream, std::deque<Lap>> running;
};

struct Stopwatch {
  const pid_t pid = getpid();
  std::recursive_mutex mutex;  // An Event's end takes it too.
  std::map<CUcontext, std::shared_ptr<ContextClock>> clocks;
  std::map<uint64_t, std::shared_ptr<GraphEvents>> launches;  // Those whose nodes' times are yet to be read.
  uint64_t laps = 0;
};

void collect_at_exit();

// Never destroyed. The journal's first note sets its exit handler, and this one must run before that.
Stopwatch& stopwatch() {
  static Stopwatch* const made = [] {
    audit::note_lines("");
    std::atexit(collect_at_exit);
    return new Stopwatch;
  }();
  return *made;
}

void collect_at_exit() {
  if (getpid() == stopwatch().pid) collect();
}

std::optional<int64_t> nanoseconds_between(const Event& first, const Event& second) {
  float milliseconds = 0;
  if (HKC_CU(cuEventElapsedTime_v2)(&milliseconds, first.get(), second.get()) != CUDA_SUCCESS)
    return std::nullopt;
  return static_cast<int64_t>(1e6 * milliseconds);
}

// Null if the driver won't tell.
std::optional<std::string> timed_line(const ContextClock& clock, const Lap& lap, uint64_t part,
                                      const Event& start, const Event& end) {
  const std::optional<int64_t> offset = nanoseconds_between(clock.reference, start);
  const std::optional<int64_t> duration = nanoseconds_between(start, end);
  if (!offset || !duration) return std::nullopt;
  const int64_t began = clock.reference_time + *offset;
  return fmt::format("timed\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", lap.work.number, part, lap.queued, began,
                     began + std::max<int64_t>(*duration, 0), lap.work.ctas, lap.work.threads,
                     printable(lap.work.variant));
}

void write_down(ContextClock& clock, const Lap& lap) {
  if (const int64_t age = nanoseconds_between(clock.reference, lap.start).value_or(0);
      age > kOldestReferenceNs) {
    clock.reference = lap.start;
    clock.reference_time += age;
  }
  std::string lines = timed_line(clock, lap, 0, lap.start, lap.end).value_or("");
  if (const auto launch = stopwatch().launches.find(lap.work.number); launch != stopwatch().launches.end()) {
    for (const GraphEvents::Part& part : launch->second->parts)
      lines += timed_line(clock, lap, part.number, part.start, part.end).value_or("");
  }
  audit::note_lines(lines);
}

void collect_in(CUcontext context, ContextClock& clock) {
  if (clock.is_paused || clock.running.empty()) return;
  const InContext scope(context);
  for (auto& [stream, laps] : clock.running) {
    for (; !laps.empty(); laps.pop_front()) {
      const CUresult state = HKC_CU(cuEventQuery)(laps.front().end.get());
      if (state == CUDA_ERROR_NOT_READY) break;
      if (state == CUDA_SUCCESS) write_down(clock, laps.front());
      stopwatch().launches.erase(laps.front().work.number);
    }
  }
  std::erase_if(clock.running, [](const auto& each) { return each.second.empty(); });
}

// False if it has run out of patience.
bool collect_while(std::unique_lock<std::recursive_mutex>& lock, const std::function<bool()>& condition) {
  const uint64_t deadline = audit::now() + kPatienceNs;
  for (collect(); condition(); collect()) {
    if (audit::now() > deadline) return false;
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    lock.lock();
  }
  return true;
}

bool record(const Event& event, const Work& work) {
  return event && call_in(work.context, [&] { return HKC_CU(cuEventRecord)(event.get(), work.stream); }) ==
                      CUDA_SUCCESS;
}

}  // namespace

Event take_event(CUcontext context) {
  const std::lock_guard lock(stopwatch().mutex);
  const auto known = stopwatch().clocks.find(context);
  if (known == stopwatch().clocks.end()) return nullptr;
  std::vector<CUevent>& spare = known->second->spare;
  CUevent event = nullptr;
  if (!spare.empty()) {
    event = spare.back();
    spare.pop_back();
  } else if (call_in(context, [&] { return HKC_CU(cuEventCreate)(&event, 0); }) != CUDA_SUCCESS) {
    return nullptr;
  }
  return {event, [home = std::weak_ptr(known->second)](CUevent used) {
            const std::lock_guard lock(stopwatch().mutex);
            if (const auto clock = home.lock()) clock->spare.push_back(used);
          }};
}

void start_clock(CUcontext context) {
  const std::lock_guard lock(stopwatch().mutex);
  const auto [added, is_new] = stopwatch().clocks.emplace(context, std::make_shared<ContextClock>());
  if (!is_new) return;
  ContextClock& clock = *added->second;
  const InContext scope(context);
  CUstream stream = nullptr;
  clock.reference = take_event(context);
  const bool has_stream =
      clock.reference && HKC_CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS;
  const bool started = has_stream && HKC_CU(cuEventRecord)(clock.reference.get(), stream) == CUDA_SUCCESS &&
                       HKC_CU(cuEventSynchronize)(clock.reference.get()) == CUDA_SUCCESS;
  clock.reference_time = audit::now();
  if (has_stream) HKC_CU(cuStreamDestroy_v2)(stream);
  if (!started) stopwatch().clocks.erase(added);
}

void pause_clock(CUcontext context) {
  const std::lock_guard lock(stopwatch().mutex);
  const auto known = stopwatch().clocks.find(context);
  if (known == stopwatch().clocks.end()) return;
  collect_in(context, *known->second);
  known->second->is_paused = true;
}

void resume_clock(CUcontext context, bool destroyed) {
  const std::lock_guard lock(stopwatch().mutex);
  const auto known = stopwatch().clocks.find(context);
  if (known == stopwatch().clocks.end()) return;
  known->second->is_paused = false;
  if (destroyed) stopwatch().clocks.erase(known);
}

// A record may block while the stream's queue is full, so the mutex is not held then.
CUresult submit_timed(Work work, const std::function<CUresult()>& submit) {
  Lap lap{.start = take_event(work.context), .end = take_event(work.context)};
  lap.work = std::move(work);
  const bool started = record(lap.start, lap.work);
  lap.queued = audit::now();
  const CUresult result = submit();
  const bool is_timed = started && result == CUDA_SUCCESS && record(lap.end, lap.work);
  const std::lock_guard lock(stopwatch().mutex);
  const auto known = stopwatch().clocks.find(lap.work.context);
  if (is_timed && known != stopwatch().clocks.end()) {
    std::deque<Lap>& laps = known->second->running[lap.work.stream];
    laps.push_back(std::move(lap));
  } else {
    cancel_launch(lap.work.number);
  }
  if (++stopwatch().laps % kLapsBetweenCollections == 0) collect();
  return result;
}

void collect() {
  const std::lock_guard lock(stopwatch().mutex);
  for (const auto& [context, clock] : stopwatch().clocks) collect_in(context, *clock);
}

void collect_finished(uint64_t work) {
  const auto is_running = [&] {
    for (const auto& [context, clock] : stopwatch().clocks) {
      for (const auto& [stream, laps] : clock->running) {
        if (laps.back().work.number == work) return true;
      }
    }
    return false;
  };
  std::unique_lock lock(stopwatch().mutex);
  collect_while(lock, is_running);
}

void expect_launch(const std::shared_ptr<GraphEvents>& graph, uint64_t work) {
  std::unique_lock lock(stopwatch().mutex);
  const auto is_unread = [&] {
    return graph->is_worth_waiting && stopwatch().launches.contains(graph->newest_launch);
  };
  if (!collect_while(lock, is_unread)) graph->is_worth_waiting = false;
  cancel_launch(std::exchange(graph->newest_launch, work));
  stopwatch().launches[work] = graph;
}

void cancel_launch(uint64_t work) {
  const std::lock_guard lock(stopwatch().mutex);
  stopwatch().launches.erase(work);
}

}  // namespace hkc::cuda::timing
