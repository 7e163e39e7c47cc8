#include "mpi/proxy/pump.h"

#include <sched.h>

#include <algorithm>

#include "src/sys/futex.h"

namespace hkc::mpi::proxy {
namespace {

using namespace std::chrono_literals;

// MPI can't wake a process, so all that sleeps must poll. This bounds how late a summons is seen.
constexpr auto kLongestNap = 5ms;
constexpr auto kShortestNap = 30us;
constexpr auto kTimeBetweenChores = 100us;

Cores count_cores() {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int ranks = 0;
  MPI_Comm_size(host, &ranks);
  cpu_set_t mine{};
  sched_getaffinity(0, sizeof mine, &mine);
  std::vector<cpu_set_t> all(ranks);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, host);
  MPI_Comm_free(&host);
  const auto sharers = std::ranges::count_if(all, [&](cpu_set_t& theirs) {
    CPU_AND(&theirs, &theirs, &mine);
    return CPU_COUNT(&theirs) != 0;
  });
  return static_cast<Cores>(std::min<long>(CPU_COUNT(&mine) / std::max<long>(sharers, 1), 2));
}

}  // namespace

Pump::Pump() : cores_(count_cores()) {}

void Pump::attach(Wire& wire, std::string_view backlog) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  wire.cores = cores_;
  wire_ = &wire;
  bell_ = &wire.bell;
  relay_.emplace(wire, ranks, backlog);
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
    if (now - last_chores > kTimeBetweenChores) {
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
  } else {
    nap(relay_ && relay_->in_flight() ? std::clamp<Clock::duration>(idle, 250us, kLongestNap) : kLongestNap);
  }
}

void Pump::nap(Clock::duration time) {
  sys::Futex& asleep = bell_.load()->asleep;
  asleep = 1;
  const bool called = (relay_ && relay_->has_unsent()) || errands_given_ != errands_seen_;
  if (!called && rank_waits() == rank_waited_) sleep_while(asleep, 1, time);
  asleep = 0;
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
