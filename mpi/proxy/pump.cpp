#include "mpi/proxy/pump.h"

#include <sched.h>

#include <algorithm>

#include "src/sys/futex.h"

namespace hkc::mpi::proxy {
namespace {

using namespace std::chrono_literals;

// MPI can't wake a process, so all that sleeps must poll. This bounds how late a summons is seen.
constexpr auto kLongestNap = 5ms;
// On one host, proxies wake each other. Each nap that ends by itself takes some microseconds from the rank.
constexpr auto kLongestNapOnOneHost = 50ms;
constexpr auto kShortestNap = 30us;
constexpr auto kTimeBetweenChores = 100us;

}  // namespace

void Pump::attach(Wire& wire, Stage* stage, std::string_view backlog) {
  wire.cores = cores_;
  wire_ = &wire;
  bell_ = &wire.bell;
  relay_.emplace(wire, stage, host_, backlog);
}

void Pump::run(const std::function<void()>& now_and_then) {
  Clock::time_point last_work = Clock::now();
  Clock::time_point last_chores = last_work;
  for (unsigned turn = 0; !stopped_; ++turn) {
    bool worked = relay_ && relay_->turn();
    // A probe that fails only then takes in what has come, so one turn before a rest is too few.
    if (!worked && relay_ && cores_ != Cores::two) worked = relay_->turn();
    worked |= do_errands();
    // The clock would be a good part of a turn.
    if (turn % 16 != 0 && (worked || cores_ == Cores::two)) {
      if (worked) last_work = {};
      continue;
    }
    const Clock::time_point now = Clock::now();
    const bool waited_before = std::exchange(rank_waited_, rank_waits());
    if (worked || last_work == Clock::time_point{} || rank_waited_ > waited_before) last_work = now;
    if (std::exchange(napped_, false) || now - last_chores > kTimeBetweenChores) {
      now_and_then();
      last_chores = now;
    }
    if (!worked) rest(now - last_work);
  }
}

bool Pump::do_errands() {
  if (errands_given_ == errands_done_) return false;
  const std::lock_guard held(lock_);
  const bool fresh = std::exchange(errands_seen_, errands_given_) != errands_given_;
  const size_t done = std::erase_if(errands_, [](const auto* step) { return (*step)(); });
  errands_done_ += done;
  if (done != 0) finished_.notify_all();
  return fresh || done != 0;
}

// A rank that waits leaves its CPU to the proxy. One that computes must not be disturbed.
void Pump::rest(Clock::duration idle) {
  const bool awaited = rank_waited_ || errands_given_ != errands_done_;
  Clock::duration stay_awake = awaited ? 200us : 0us;
  if (cores_ == Cores::two) stay_awake = 20ms;
  if (cores_ != Cores::fewer_than_one && rank_waited_) stay_awake = 1s;
  if (cores_ == Cores::two && idle < 50us) return;
  if (idle < stay_awake) {
    sched_yield();
  } else if (awaited) {
    nap(std::clamp<Clock::duration>(idle / 8, kShortestNap, kLongestNap));
  } else if (relay_ && relay_->in_flight()) {
    nap(std::clamp<Clock::duration>(idle, 250us, kLongestNap));
  } else {
    nap(std::clamp<Clock::duration>(idle, kLongestNap,
                                    host_.can_wake_all() ? kLongestNapOnOneHost : kLongestNap));
  }
}

void Pump::nap(Clock::duration time) {
  sys::Futex& asleep = bell_.load()->asleep;
  asleep = 1;
  const bool called = (relay_ && relay_->has_unsent()) || errands_given_ != errands_seen_;
  if (!called && rank_waits() == rank_waited_) sleep_while(asleep, 1, time);
  asleep = 0;
  napped_ = true;
}

void Pump::repeat(const std::function<bool()>& step) {
  std::unique_lock held(lock_);
  errands_.push_back(&step);
  ++errands_given_;
  held.unlock();
  bell_.load()->ring();
  held.lock();
  finished_.wait(held, [&] { return std::ranges::count(errands_, &step) == 0; });
}

void Pump::once(const std::function<void()>& step) {
  repeat([&] { return step(), true; });
}

void Pump::complete(const std::function<void(std::vector<MPI_Request>&)>& start) {
  std::optional<std::vector<MPI_Request>> requests;
  repeat([&] {
    if (!requests) start(requests.emplace());
    return all_complete(*requests);
  });
}

}  // namespace hkc::mpi::proxy
