#include "src/checkpoint/requests/triggers.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/history/recorder/epochs.h"
#include "src/host/passing_on.h"
#include "src/host/process.h"

namespace hkc::checkpoint {
namespace {

using Clock = std::chrono::steady_clock;

// When each signal first came, or 0. Left out of images, since a signal is meant for the process that got it.
struct alignas(4096) Arrivals {
  std::atomic<Clock::rep> checkpoint{0};
  std::atomic<Clock::rep> exit{0};
  std::atomic<bool> history{false};
  bool exit_is_taken = false;
};

Arrivals* arrivals = nullptr;
const Channel* channel_to_wake = nullptr;

void on_signal(int number) {
  Clock::rep none = 0;
  (number == settings().exit_signal ? arrivals->exit : arrivals->checkpoint)
      .compare_exchange_strong(none, Clock::now().time_since_epoch().count());
  channel_to_wake->wake();
}

void on_full_history() {
  arrivals->history = true;
  channel_to_wake->wake();
}

}  // namespace

Triggers::Triggers(const Channel& channel) {
  void* page = mmap(nullptr, sizeof(Arrivals), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) fail(os_error("can't get memory"));
  host::skip_contents(page, sizeof(Arrivals));
  arrivals = new (page) Arrivals;
  channel_to_wake = &channel;
  history::on_checkpoint_wanted(on_full_history);
}

void Triggers::claim() {
  std::vector<int> wanted{settings().signal};
  if (settings().exit_signal != 0 && settings().exit_signal != wanted[0])
    wanted.push_back(settings().exit_signal);
  for (const int number : claimed_) {
    if (std::ranges::count(wanted, number) == 0) host::release_signal(number);
  }
  for (const int number : wanted) {
    if (std::ranges::count(claimed_, number) == 0) host::claim_signal(number, on_signal);
  }
  claimed_ = wanted;
  unblock();
}

void Triggers::unblock() const {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : claimed_) sigaddset(&signals, number);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

bool Triggers::pending() const { return arrivals->exit != 0 || arrivals->checkpoint != 0; }

bool Triggers::exit_is_pending() const { return arrivals->exit != 0; }

void Triggers::give_back_exit_signal() {
  if (!std::exchange(arrivals->exit_is_taken, false)) return;
  log_warning("there is no image, so the program now gets signal {}", settings().exit_signal);
  host::give_to_the_program(settings().exit_signal);
}

void Triggers::forget_exit_signal() { arrivals->exit_is_taken = false; }

bool Triggers::history_is_full() const {
  history::look_at_limit();  // Children add to the history too, and can't ask.
  return arrivals->history;
}

void Triggers::forget_full_history() { arrivals->history = false; }

void Triggers::drop_before(Clock::time_point time) {
  if (const Clock::rep came = arrivals->checkpoint; came != 0 && came < time.time_since_epoch().count())
    arrivals->checkpoint = 0;
}

std::optional<Request> Triggers::take() {
  host::age_sendings();
  host::warn_of_handlers();
  const Clock::rep exit = arrivals->exit.exchange(0);
  const Clock::rep checkpoint = arrivals->checkpoint.exchange(0);
  if (exit == 0 && checkpoint == 0) return std::nullopt;
  arrivals->exit_is_taken = arrivals->exit_is_taken || exit != 0;
  return Request{.time = Clock::time_point(Clock::duration(exit != 0 ? exit : checkpoint)),
                 .exit = exit != 0 || settings().exit,
                 .urgent = exit != 0};
}

}  // namespace hkc::checkpoint
