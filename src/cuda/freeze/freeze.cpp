// Bringing the device to rest, and letting it go on.
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "src/cuda/device.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/freeze/room.h"
#include "src/cuda/freeze/stop.h"
#include "src/cuda/freeze/summary.h"
#include "src/cuda/submit/completion.h"
#include "src/cuda/submit/prepare.h"
#include "src/cuda/submit/reserve.h"
#include "src/driver/logged_call.h"

namespace hkc::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kFirstPatience = 1s;
constexpr Clock::duration kTimeToCountCtas = 500ms;

void let_work_go_on(DeviceLock& lock, Phase phase) {
  lock.freeze().enter(phase);
  lock.worker().wake();
  lock.announce();
}

void let_all_go_on(DeviceLock& lock) {
  lock.open_gate();
  let_work_go_on(lock, Phase::running);
}

// One freeze. Each step fail()s to refuse it.
class Freezer {
 public:
  Freezer(DeviceLock& lock, Clock::duration timeout)
      : lock_(lock), timeout_(timeout), deadline_(Clock::now() + timeout) {}

  void bring_to_rest() {
    lock_.freeze().set_deadline(deadline_);
    check_for_unknown_imports(lock_);
    for (Clock::duration patience = kFirstPatience; !try_to_stop(patience); patience *= 2) {
      if (Clock::now() >= deadline_) fail(timed_out());
    }
    refuse_if_blocked();
    refuse_if_queues_are_unsound();
    lock_.freeze().enter(Phase::at_rest);
  }

 private:
  // Returns false if the time is up, or if work had to be let go again.
  bool try_to_stop(Clock::duration patience) {
    await_start();
    close_gate();
    bool published = publish_stops_if_safe();
    require_running_driver();
    const auto has_come_to_rest = [&] {
      published = published || publish_stops_if_safe();
      return is_at_rest();
    };
    do {
      if (lock_.wait_until(std::min(deadline_, Clock::now() + patience), has_come_to_rest)) return true;
    } while (Clock::now() < deadline_ && !resume_to_unblock());
    return false;
  }

  bool any_stream(Subset subset, const std::function<bool(const Stream&)>& matches) const {
    return lock_.registry().any_stream(subset, matches);
  }

  bool is_any_stopped() const { return any_stream(Subset::active, &Stream::is_stopped); }

  bool is_at_rest() const {
    return lock_.is_driver_idle() && !is_any_stopped() && !any_stream(Subset::busy, &Stream::is_running);
  }

  void await_start() {
    const auto has_captures = [&] { return lock_.registry().has_captures(); };
    if (!lock_.wait_until(deadline_, [&] { return !has_captures() && !is_any_stopped(); })) {
      fail(has_captures() ? error("a stream capture did not end in time").advise("raise HKC_TIMEOUT")
                          : timed_out());
    }
    if (lock_.app().is_exiting) fail(error("the program is exiting").advise("there is nothing left to save"));
    refuse_if_blocked();
  }

  void refuse_if_blocked() const {
    const std::vector<Error> found = current_blockers(lock_);
    if (!found.empty()) fail(found.front());
  }

  void refuse_if_queues_are_unsound() const {
    lock_.registry().each_working_stream([](const Stream& stream) {
      if (const auto broken = stream.broken_invariant())
        fail(error("hkc has lost track of a stream: {}", *broken).advise("report this as a fault in hkc"));
    });
  }

  void close_gate() {
    lock_.close_gate();
    lock_.freeze().enter(Phase::freezing);
    // The work that is in the way may have finished long ago.
    if (!stop_leaves_room(lock_.registry())) {
      for (const Pin& stream :
           lock_.registry().pin_streams(Subset::may_stick, std::mem_fn(&Stream::is_running)))
        poll(lock_, *stream);
    }
    // An empty operation has the worker ask about each context, so that a fault that nobody has seen shows.
    for (const auto& context : lock_.registry().contexts())
      static_cast<void>(context->queues().legacy().begin_independent());
    lock_.worker().wake();
  }

  // Returns whether it did: other work may have to end first.
  bool publish_stops_if_safe() const {
    if (is_any_stopped() || !stop_leaves_room(lock_.registry())) return false;
    publish_stops(lock_);
    lock_.worker().wake();
    return true;
  }

  // Some other tool may be checkpointing this process.
  void require_running_driver() {
    if (!lock_.app().is_initialised) return;
    CUprocessState state = CU_PROCESS_STATE_RUNNING;
    const CUresult result =
        lock_.in_driver([&] { return HKC_LOGGED_CU(cuCheckpointProcessGetState, getpid(), &state); });
    driver::check(result, "the driver won't checkpoint this process");
    if (state != CU_PROCESS_STATE_RUNNING)
      fail(error("another tool has suspended this process's use of the GPU"));
  }

  // What still runs may be waiting for a kernel that we have frozen, for held work, or for an app thread at
  // the gate. If so, they all get to run until it has finished. Returns whether they did.
  bool resume_to_unblock() {
    const bool may_need_app = any_stream(Subset::may_stick, &Stream::may_wait);
    const bool may_need_ours = any_stream(Subset::active, [](const Stream& stream) {
      return (stream.is_stopped() || !stream.held().empty()) && !stream.is_running();
    });
    if (!any_stream(Subset::may_stick, &Stream::has_waiting_ops) || (!may_need_app && !may_need_ours))
      return false;

    std::vector<std::pair<Pin, uint64_t>> stuck;  // With their last operations.
    lock_.registry().each_stream(Subset::busy, [&](Stream& stream) {
      // A launch that could be frozen, but for the others, is not waited for.
      if (stream.is_running() && (stream.has_waiting_ops() || stream.is_stopped() || !stream.has_long()))
        stuck.emplace_back(Pin(stream), stream.timeline().begun());
    });
    if (may_need_app) lock_.open_gate();
    let_work_go_on(lock_, Phase::unblocking);
    const auto has_ended = [](const auto& each) {
      return each.first->timeline().has_finished(each.second) || !each.first->is_running();
    };
    lock_.wait_until(deadline_, [&] {
      while (!stuck.empty() && has_ended(stuck.back())) stuck.pop_back();
      return stuck.empty();
    });
    return true;
  }

  Error timed_out() const {
    std::string names;
    for (const RunningKernel& kernel : running_kernels(lock_, &Stream::is_running))
      names += fmt::format("{}{} ({})", names.empty() ? "" : " and ", demangle(kernel.kernel), kernel.reason);
    return error("the GPU did not come to rest within {:g} s: {} is still running",
                 std::chrono::duration<double>(timeout_).count(),
                 names.empty() ? "a graph, a copy, a host function or a driver call" : names)
        .advise("raise HKC_TIMEOUT, or see how its kernels freeze with hkc-ptx scan");
  }

  DeviceLock& lock_;
  Clock::duration timeout_;
  Clock::time_point deadline_;
};

Result<image::DeviceSummary> freeze_within(DeviceLock& lock, Clock::duration timeout) {
  Result<image::DeviceSummary> summary = attempt([&] {
    Freezer(lock, timeout).bring_to_rest();
    for (const auto& context : lock.registry().contexts()) {
      if (!context->is_closing()) tidy_freeze_memory(lock, *context);
    }
    return summarize(lock);
  });
  if (!summary) let_all_go_on(lock);
  return summary;
}

}  // namespace

Result<image::DeviceSummary> freeze(std::chrono::milliseconds timeout) {
  DeviceLock lock;
  return freeze_within(lock, timeout);
}

void thaw() {
  DeviceLock lock;
  let_all_go_on(lock);
}

std::vector<Error> blockers() { return current_blockers(DeviceLock()); }

Activity activity(bool count_ctas) {
  DeviceLock lock;
  for (const Pin& stream : lock.registry().pin_streams(Subset::busy, [](const Stream&) { return true; })) {
    if (lock.freeze().lets_work_go_on()) poll(lock, *stream);
  }
  const bool is_frozen = count_ctas && !lock.is_gate_closed() &&
                         lock.registry().any_stream(Subset::active, std::mem_fn(&Stream::has_long)) &&
                         freeze_within(lock, kTimeToCountCtas);
  Result<Activity> now = attempt([&] {
    return Activity{
        running_kernels(lock, [](const Stream& each) { return each.is_busy() || !each.held().empty(); }),
        lock.allocations().device_bytes()};
  });
  if (is_frozen) let_all_go_on(lock);
  return std::move(now).value();
}

}  // namespace hkc::cuda
