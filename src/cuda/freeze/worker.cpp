#include "src/cuda/freeze/worker.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/base/process/signals_blocked.h"
#include "src/base/settings/settings.h"
#include "src/cuda/freeze/held_work.h"
#include "src/cuda/freeze/recover.h"
#include "src/cuda/freeze/room.h"
#include "src/cuda/freeze/stop.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/submit/completion.h"

namespace hkc::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kIdlePause = 500ms;
constexpr Clock::duration kShortestPause = 40us;
constexpr Clock::duration kLongestPause = 2ms;
// The device stands idle for at most this part of the time that it was busy.
constexpr int kPausesPerWait = 64;

// It works in rounds, each of which visits the streams that need it. A few times a second a round also does
// the chores, which nobody waits for.
class Worker {
 public:
  [[noreturn]] void run() {
    Clock::time_point last_move = Clock::now();
    Clock::time_point last_chores = last_move;
    while (true) {
      unasked_order_.update(lock_);
      const Clock::time_point now = Clock::now();
      does_chores_ = now - last_chores >= kIdlePause / 2 && lock_.freeze().lets_work_go_on();
      if (does_chores_) last_chores = now;
      const uint64_t wakeups = lock_.worker().wakeups();
      const auto was_woken = [&] { return wakeups != lock_.worker().wakeups(); };
      const Round round = make_round();
      if (round.moved || !round.is_awaited || was_woken()) last_move = now;
      if (round.moved || was_woken()) continue;
      const Clock::duration pause =
          std::clamp((now - last_move) / kPausesPerWait, kShortestPause, kLongestPause);
      lock_.worker().sleep(lock_, round.is_awaited ? pause : kIdlePause);
      if (was_woken()) last_move = Clock::now();
    }
  }

 private:
  struct Round {
    bool is_awaited = false;  // Somebody depends on the next one.
    bool moved = false;
  };

  Round make_round() {
    Round round;
    if (lock_.freeze().is(Phase::at_rest) || lock_.freeze().is(Phase::exited)) return round;
    for (const auto& context : lock_.registry().contexts()) round.is_awaited |= keeps_room(*context);
    for (const Pin& stream : streams_to_visit()) {
      round.is_awaited |= is_urgent(*stream);
      round.moved |= visit(*stream);
    }
    if (lock_.freeze().lets_work_go_on()) destroy_what_is_due();
    return round;
  }

  bool keeps_room(Context& context) {
    const RoomReservation& room = context.queues().room();
    if (room.is_active() && lock_.freeze().lets_work_go_on()) {
      update_room_reservation(context);
      if (!room.is_active()) lock_.announce();
    }
    return room.is_active();
  }

  bool freeze_is_waiting() const {
    return lock_.freeze().is(Phase::freezing) || lock_.freeze().is(Phase::unblocking);
  }

  // Whether somebody needs to know as soon as the stream's work has finished.
  bool is_watched(const Stream& stream) const {
    if (!stream.is_busy()) return false;
    if (freeze_is_waiting() || !stream.held().empty()) return true;
    if (!stream.pending().empty() && stream.pending().back().launch->is_on_trial()) return true;
    const bool anything_waits = lock_.order().held_count() > 0 || lock_.worker().has_waiters();
    return anything_waits && (stream.has_long() || stream.has_waiting_ops());
  }

  bool is_urgent(const Stream& stream) const {
    return stream.may_be_taken_back() || !stream.held().empty() || is_watched(stream);
  }

  bool has_chore(Stream& stream) const {
    return does_chores_ && stream.is_busy() &&
           (lock_.registry().is_destroyed(stream) ||
            std::ranges::any_of(stream.opaque_kernels().kernels(), &Kernel::has_advice_to_give));
  }

  // Oldest held work first, so that resumed kernels get their room in the order in which they first did.
  std::vector<Pin> streams_to_visit() const {
    const auto is_wanted = [&](Stream& each) { return is_urgent(each) || has_chore(each); };
    std::vector<Pin> pins = lock_.registry().pin_streams(Subset::active, is_wanted);
    lock_.registry().each_stream(does_chores_ || freeze_is_waiting() ? Subset::busy : Subset::may_stick,
                                 [&](Stream& each) {
                                   if (!each.is_in(Subset::active) && is_wanted(each))
                                     pins.emplace_back(each);
                                 });
    std::ranges::stable_sort(
        pins, {}, [](const Pin& each) { return each->held().empty() ? 0 : each->held().front().ticket; });
    return pins;
  }

  // These two return whether anything moved on.
  bool visit(Stream& stream) {
    Context& context = stream.context();
    const auto is_wanted_out = [&] { return context.is_closing() || lock_.freeze().is(Phase::exited); };
    if (is_wanted_out() || context.is_capturing()) return false;
    lock_.worker().set_context(&context);
    const CUresult entered = lock_.in_driver([&] { return HKC_CU(cuCtxSetCurrent)(context.handle()); });
    const bool moved = entered == CUDA_SUCCESS && tend(stream);
    lock_.worker().set_context(nullptr);
    if (is_wanted_out() || context.capture_waiters().any()) lock_.announce();
    return moved;
  }

  bool tend(Stream& stream) {
    bool moved = false;
    if (stream.is_stopped()) {
      moved = recover_step(lock_, stream);
    } else if (is_watched(stream) || has_chore(stream)) {
      moved = poll(lock_, stream);
    }
    moved |= tend_seating(stream);
    advise_on_long_kernels(stream);
    while (submit_first_held(lock_, stream)) moved = true;
    return moved;
  }

  bool tend_seating(Stream& stream) {
    if (stream.seating() == nullptr || stream.is_stopped()) return false;
    stream.update_seating();
    if (stream.seating() == nullptr) return lock_.announce(), false;
    if (!stream.seating()->is_turn_over() || !lock_.freeze().lets_work_go_on()) return false;
    change_turns(lock_, stream);
    return true;
  }

  // Warns, once for each kernel, of one that has run for long and that another build would let us freeze.
  void advise_on_long_kernels(const Stream& stream) const {
    const Clock::duration patience =
        lock_.freeze().is(Phase::freezing) ? Clock::duration(100ms) : kLongLaunch;
    if (!stream.opaque_kernels().have_taken(patience)) return;
    for (const auto& kernel : stream.opaque_kernels().kernels()) {
      if (!kernel->has_advice_to_give()) continue;
      kernel->note_advice_given();
      log_warning("a checkpoint has to wait for {} to end: {}", demangle(kernel->name()),
                  kernel->reason().message());
    }
  }

  void destroy_what_is_due() {
    const bool had_captures = lock_.registry().has_captures();
    const std::vector<CUstream> streams = lock_.registry().remove_destroyed();
    const std::vector<driver::Call> calls = lock_.order().take_due_destroys();
    if (had_captures) lock_.announce();  // One may have ended with its stream.
    if (streams.empty() && calls.empty()) return;
    lock_.worker().set_destroying(true);
    lock_.in_driver([&] {
      for (CUstream stream : streams) HKC_CU(cuStreamDestroy_v2)(stream);
      for (const driver::Call& call : calls) driver::forward(call);
    });
    lock_.worker().set_destroying(false);
    lock_.announce();
  }

  RelaxedCapture relaxed_;
  DeviceLock lock_;
  UnaskedOrderWatch unasked_order_;
  bool does_chores_ = false;
};

// Work that the app takes for submitted is lost with the worker. The lock is kept, so that no app thread gets
// to see a result without it.
void* run_worker(void*) {
  pthread_setname_np(pthread_self(), "hkc-device");
  Worker worker;
  const Status ran = attempt([&] { worker.run(); });
  log_error("{}; stopping the program, whose results would be wrong. Restart it from its last image",
            ran.error().message());
  _exit(kExitFailure);
}

}  // namespace

void start_worker(const DeviceLock& lock) {
  if (!lock.worker().note_started()) return;
  const SignalsBlocked blocked;  // The app's signals are for its own threads.
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, run_worker, nullptr) == 0) {
    pthread_detach(thread);
  } else {
    lock.app().allows_variants = false;
  }
}

}  // namespace hkc::cuda
