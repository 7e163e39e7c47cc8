#include "src/cuda/worker.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>

#include "src/cuda/completion.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/room.h"
#include "src/cuda/seating.h"
#include "src/cuda/stop.h"
#include "src/cuda/submit.h"
#include "src/cuda/waiting_work.h"

namespace hkc::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kIdlePause = 500ms;
constexpr Clock::duration kShortestPause = 40us;
constexpr Clock::duration kLongestPause = 2ms;
// The device stands idle for at most this part of the time that it was busy.
constexpr int kPausesPerWait = 64;

bool has_unwarned_original(const Stream& stream) {
  return std::any_of(stream.originals.begin(), stream.originals.end(),
                     [](const auto& kernel) { return !kernel->warned && !kernel->reason.advice.empty(); });
}

bool is_watched(const Stream& stream) {
  const Ledger& state = ledger();
  if (!stream.busy()) return false;
  if (state.phase == Ledger::Phase::freezing || stream.watchers > 0 || !stream.held.empty()) return true;
  if (!stream.pending.empty() && stream.pending.back()->is_timed &&
      stream.pending.back()->kernel->is_on_trial())
    return true;
  return (state.held_count > 0 || state.waiters > 0) && (stream.has_long() || stream.may_hang());
}

// The app was told that its launch had succeeded, and perhaps half of it has run.
void report_failed_launch(Section& section, Stream& stream, const Launch& launch, CUresult result) {
  defer(*stream.context, result);
  if (!launch.replayed || is_sticky(result)) return;
  const Error why = section.in_driver([&] {
    return error("can't resume {}: {}", demangle(launch.kernel->name), driver::result_name(result));
  });
  abandon_app(why);
}

// A full queue would block us in the driver, while the stream may be waiting for another that we have
// yet to resume.
bool may_block_us(const Stream& stream) {
  constexpr uint64_t kMostOutstanding = 256;
  return stream.ops_begun - stream.ops_finished >= kMostOutstanding &&
         stream.held.front().ticket > ledger().forced_through &&
         ledger().any_stream(&Context::in_play, [&](const Stream& other) {
           const Launch* next = other.held.empty() ? nullptr : other.held.front().launch.get();
           return &other != &stream && (other.is_in_flux() || (next != nullptr && next->replayed));
         });
}

// The work stays at the front until it is submitted, so that nothing overtakes it.
bool release_front(Section& section, Stream& stream) {
  if (ledger().phase == Ledger::Phase::freezing || stream.held.empty() || stream.held.front().is_place())
    return false;
  if (may_block_us(stream)) return poll(section, stream);
  if (!divert(section, stream) || ledger().phase == Ledger::Phase::freezing) return false;
  Held& front = stream.held.front();
  if (front.opaque) {
    if (!is_ready(stream, front.ticket, work_of(*front.opaque), front.object)) return false;
    const CUresult result = submit(section, stream, *front.opaque);
    if (result != CUDA_SUCCESS) defer(*stream.context, result);
  } else {
    Launch& launch = *front.launch;
    // The kernel may have proved short while this launch was held.
    judge_length(launch);
    const Form form = form_for(stream, launch, front.ticket);
    if (form == Form::not_yet) return false;
    CUresult result = submit(section, stream, front.launch, form);
    // The app may have lowered the original's limits since it asked for this launch.
    if (result != CUDA_SUCCESS && form == Form::original && !stream.stopped())
      result = submit(section, stream, front.launch, Form::variant);
    if (result != CUDA_SUCCESS) report_failed_launch(section, stream, *front.launch, result);
  }
  pop_held(stream);
  return true;
}

// Returns whether anything moved on.
bool tend(Section& section, Stream& stream, bool routine) {
  const bool freezing = ledger().phase == Ledger::Phase::freezing;
  bool moved = false;
  if (stream.stopped()) {
    moved = recover_step(section, stream);
  } else if (is_watched(stream) || routine) {
    moved = poll(section, stream);
  }
  if (stream.seating && !stream.stopped() && watch_seats(stream) && !freezing) {
    change_turns(stream);
    moved = true;
  }
  warn_of_long_originals(stream, freezing ? Clock::duration(100ms) : kLongLaunch);
  while (release_front(section, stream)) moved = true;
  return moved;
}

void reap(Section& section) {
  Ledger& state = ledger();
  std::vector<CUstream> handles;
  std::vector<Stream*> gone;
  state.any_stream(&Context::destroyed, [&](Stream& stream) {
    if (!stream.context->closing && stream.can_be_forgotten()) gone.push_back(&stream);
    return false;
  });
  for (Stream* stream : gone) {
    handles.push_back(stream->type == Stream::Type::per_thread ? stream->stand_in : stream->handle);
    forget_stream(*stream);
  }
  const std::vector<driver::Call> destroys = std::exchange(state.overdue_destroys, {});
  if (handles.empty() && destroys.empty()) return;
  state.worker_reaping = true;
  section.in_driver([&] {
    for (CUstream handle : handles) {
      if (handle != nullptr) HKC_CU(cuStreamDestroy_v2)(handle);
    }
    for (const driver::Call& call : destroys) driver::forward(call);
  });
  state.worker_reaping = false;
  section.announce();
}

struct Round {
  bool needed = false;  // Somebody depends on the next one.
  bool moved = false;
};

// Kernels that are resumed get their room in the order in which they first did.
std::vector<Stream*> oldest_work_first(const std::vector<Pin>& pins) {
  std::vector<Stream*> streams;
  streams.reserve(pins.size());
  for (const Pin& pin : pins) streams.push_back(&*pin);
  std::ranges::stable_sort(
      streams, {}, [](const Stream* each) { return each->held.empty() ? 0 : each->held.front().ticket; });
  return streams;
}

Round make_round(Section& section, bool routine) {
  Ledger& state = ledger();
  const auto is_urgent = [](const Stream& stream) {
    return stream.is_in_flux() || !stream.held.empty() || is_watched(stream);
  };
  const auto is_due = [&](const Stream& stream) {
    return routine && stream.busy() && (stream.destroyed || has_unwarned_original(stream));
  };
  Round round;
  for (const auto& context : state.contexts) {
    if (context->kept_room && state.phase == Ledger::Phase::running) watch_kept_room(*context);
    round.needed = round.needed || context->kept_room.has_value();
  }
  std::vector<Pin> pins = state.pin_streams(
      &Context::in_play, [&](const Stream& each) { return is_urgent(each) || is_due(each); });
  const auto add_if_wanted = [&](Stream& each) {
    if (!each.is_in_play() && (is_urgent(each) || is_due(each))) pins.emplace_back(each);
    return false;
  };
  if (routine || state.phase == Ledger::Phase::freezing) {
    state.any_stream(&Context::busy, add_if_wanted);
  } else {
    state.any_stream(&Context::may_be_stuck, add_if_wanted);
  }
  for (Stream* stream : oldest_work_first(pins)) {
    const Context& context = *stream->context;
    round.needed = round.needed || is_urgent(*stream);
    if (context.closing || context.capturing || state.phase == Ledger::Phase::over) continue;
    state.worker_in = &context;
    if (section.in_driver([&] { return HKC_CU(cuCtxSetCurrent)(context.handle); }) == CUDA_SUCCESS) {
      round.moved = tend(section, *stream, is_due(*stream)) || round.moved;
    }
    state.worker_in = nullptr;
    if (context.closing || context.about_to_capture > 0 || state.phase == Ledger::Phase::over)
      section.announce();
  }
  if (state.phase == Ledger::Phase::running) reap(section);
  return round;
}

// `ahead` is the work that could wait when such an order was first seen.
void give_up_unasked_order(std::optional<WaitingWork>& ahead) {
  Ledger& state = ledger();
  const uint64_t ticket = state.held_uses.empty() ? 0 : last_ticket_behind_reuse();
  state.unpaced_through = std::max(state.unpaced_through, ticket);
  if (ticket == 0 || state.phase != Ledger::Phase::running) {
    ahead.reset();
  } else if (!ahead || !ahead->is_left()) {
    ahead.emplace(nullptr);
  } else if (Clock::now() >= ahead->deadline()) {
    state.forced_through = std::max(state.forced_through, ticket);
  }
}

void* work(void*) {
  pthread_setname_np(pthread_self(), "hkc-device");
  Ledger& state = ledger();
  state.gate.lock.allow_owners();
  const RelaxedCapture relaxed;
  Section section(state.gate);
  Clock::time_point last_move = Clock::now();
  Clock::time_point last_routine = last_move;
  std::optional<WaitingWork> ahead;
  while (true) {
    give_up_unasked_order(ahead);
    const Clock::time_point now = Clock::now();
    const bool routine = now - last_routine >= kIdlePause / 2 && state.phase == Ledger::Phase::running;
    if (routine) last_routine = now;
    const uint64_t alarms = state.worker_alarms;
    const bool keep_out = state.phase == Ledger::Phase::at_rest || state.phase == Ledger::Phase::over;
    const Round round = keep_out ? Round{} : make_round(section, routine);
    if (round.moved || !round.needed || alarms != state.worker_alarms) last_move = now;
    if (round.moved || alarms != state.worker_alarms) continue;
    const Clock::duration pause =
        std::clamp((now - last_move) / kPausesPerWait, kShortestPause, kLongestPause);
    section.sleep_on(state.worker_alarm, round.needed ? pause : kIdlePause);
    if (alarms != state.worker_alarms) last_move = Clock::now();
  }
}

}  // namespace

void start_worker() {
  Ledger& state = ledger();
  if (state.worker_started) return;
  // The app's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  state.worker_started = pthread_create(&thread, nullptr, work, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (state.worker_started) pthread_detach(thread);
  state.rewriting = state.rewriting && state.worker_started;
}

}  // namespace hkc::cuda
