// Bringing the device to rest, and letting it go on.
#include <unistd.h>

#include <algorithm>
#include <list>

#include "src/cuda/blockers.h"
#include "src/cuda/completion.h"
#include "src/cuda/device.h"
#include "src/cuda/prepare.h"
#include "src/cuda/room.h"
#include "src/cuda/stop.h"
#include "src/cuda/submit.h"
#include "src/cuda/summary.h"
#include "src/driver/logged_call.h"

namespace hkc::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPatience = 1s;

bool is_running(const Stream& stream) { return stream.is_running(); }

bool is_any_stopped() {
  return ledger().any_stream(&Context::in_play, [](const Stream& stream) { return stream.stopped(); });
}

bool is_at_rest() {
  const Ledger& state = ledger();
  return state.gate.in_driver == 0 && !is_any_stopped() && !state.any_stream(&Context::busy, is_running);
}

void let_go(Section& section, bool app_too) {
  Ledger& state = ledger();
  state.phase = Ledger::Phase::running;
  state.gate.closed = !app_too;
  if (app_too) state.checkpointer = {};
  state.wake_worker();
  section.announce();
}

// Returns whether it did: other work may have to end first.
bool publish_stops_if_safe() {
  if (is_any_stopped() || !stop_leaves_room()) return false;
  publish_stops();
  ledger().wake_worker();
  return true;
}

void close_gate(Section& section) {
  Ledger& state = ledger();
  state.gate.closed = true;
  state.checkpointer = std::this_thread::get_id();
  state.phase = Ledger::Phase::freezing;
  if (!stop_leaves_room()) {
    for (const Pin& stream : state.pin_streams(&Context::may_be_stuck, is_running)) poll(section, *stream);
  }
  // Has the worker ask about every context, so that a fault that nobody has seen yet comes to light.
  for (const auto& context : state.contexts) const Submission nothing(*context->legacy);
  state.wake_worker();
}

// The driver's state must be "running": some other tool may be checkpointing this process.
Status check_driver_state(Section& section) {
  if (!ledger().initialised) return {};
  CUprocessState process = CU_PROCESS_STATE_RUNNING;
  const CUresult result =
      section.in_driver([&] { return HKC_LOGGED_CU(cuCheckpointProcessGetState, getpid(), &process); });
  if (result != CUDA_SUCCESS)
    return error("the driver won't checkpoint this process: {}", driver::result_name(result));
  if (process != CU_PROCESS_STATE_RUNNING)
    return error("another tool has suspended this process's use of the GPU");
  return {};
}

// What still runs may be waiting for a kernel that we have frozen, for held work, or for an app thread at the
// gate. If so, they all get to run until it has finished. Returns whether they did.
bool relent(Section& section) {
  Ledger& state = ledger();
  const bool may_need_app =
      state.any_stream(&Context::may_be_stuck, [](const Stream& stream) { return stream.may_wait(); });
  const bool may_need_held = state.any_stream(
      &Context::in_play, [](const Stream& stream) { return !stream.held.empty() && !is_running(stream); });
  const bool may_need_stopped = state.any_stream(
      &Context::in_play, [](const Stream& stream) { return stream.stopped() && !is_running(stream); });
  const bool may_hang =
      state.any_stream(&Context::may_be_stuck, [](const Stream& stream) { return stream.may_hang(); });
  if (!may_hang || (!may_need_app && !may_need_held && !may_need_stopped)) return false;
  std::vector<std::pair<Stream*, uint64_t>> stuck;
  std::list<Watch> watches;
  // A launch that could be frozen, but for the others, is not waited for.
  const auto is_stuck = [](const Stream& stream) {
    return is_running(stream) && (stream.may_hang() || stream.stopped() || !stream.has_long());
  };
  for (const Pin& stream : state.pin_streams(&Context::busy, is_stuck)) {
    stuck.emplace_back(&*stream, stream->ops_begun);
    watches.emplace_back(*stream);
  }
  let_go(section, may_need_app);
  section.wait_until(state.deadline, [&] {
    while (!stuck.empty() &&
           (stuck.back().first->ops_finished >= stuck.back().second || !is_running(*stuck.back().first))) {
      stuck.pop_back();
    }
    return stuck.empty();
  });
  return true;
}

Error timed_out(std::chrono::milliseconds timeout) {
  std::string names;
  for (const RunningKernel& kernel : running_kernels(is_running)) {
    names += fmt::format("{}{} ({})", names.empty() ? "" : " and ", demangle(kernel.kernel), kernel.reason);
  }
  return error("the GPU did not come to rest within {:g} s: {} is still running", timeout.count() / 1000.0,
               names.empty() ? "a graph, a copy, a host function or a driver call" : names)
      .advise("raise HKC_TIMEOUT, or see how its kernels freeze with hkc-ptx scan");
}

Status first_blocker() {
  const std::vector<Error> found = current_blockers();
  return found.empty() ? Status() : found.front();
}

Status bring_to_rest(Section& section, std::chrono::milliseconds timeout) {
  Ledger& state = ledger();
  state.deadline = Clock::now() + timeout;
  heed_unknown_imports(section);
  const auto can_stop = [&] { return state.captures.empty() && !is_any_stopped(); };
  for (Clock::duration patience = kFirstPatience;; patience *= 2) {
    if (!section.wait_until(state.deadline, can_stop)) {
      return state.captures.empty()
                 ? timed_out(timeout)
                 : error("a stream capture did not end in time").advise("raise HKC_TIMEOUT");
    }
    if (state.phase == Ledger::Phase::over || state.forced_through == UINT64_MAX)
      return error("the program is exiting").advise("there is nothing left to save");
    if (Status clear = first_blocker(); !clear) return clear;
    close_gate(section);
    bool published = publish_stops_if_safe();
    if (Status running = check_driver_state(section); !running) return running;
    const auto has_come_to_rest = [&] {
      published = published || publish_stops_if_safe();
      return is_at_rest();
    };
    do {
      if (section.wait_until(std::min(state.deadline, Clock::now() + patience), has_come_to_rest))
        return first_blocker();
    } while (Clock::now() < state.deadline && !relent(section));
    if (Clock::now() >= state.deadline) return timed_out(timeout);
  }
}

}  // namespace

Result<image::DeviceSummary> freeze(std::chrono::milliseconds timeout) {
  Ledger& state = ledger();
  Section section(state.gate);
  Result<image::DeviceSummary> summary = attempt([&] {
    bring_to_rest(section, timeout).value();
    state.phase = Ledger::Phase::at_rest;
    for (const auto& context : state.contexts) {
      if (!context->closing) tidy_freeze_memory(section, *context);
    }
    return summarize(section);
  });
  if (!summary && state.phase != Ledger::Phase::over) let_go(section, true);
  return summary;
}

void thaw() {
  Section section(ledger().gate);
  let_go(section, true);
}

std::vector<Error> blockers() {
  const Section section(ledger().gate);
  return current_blockers();
}

}  // namespace hkc::cuda
