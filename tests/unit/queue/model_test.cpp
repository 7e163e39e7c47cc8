// The queue's rules against a model of the driver, in seeded random orders of calls, progress and stops.
//
// The model knows nothing of the rules. It runs what it is given in CUDA's stream order, and to it a launch
// that has stopped or skipped is finished. Every piece of work checks as it runs that all it depends on is
// really done.
#include <gtest/gtest.h>

#include <list>
#include <map>
#include <random>

#include "tests/unit/queue/launches.h"

namespace hkc::cuda {
namespace {

constexpr std::array kTypes{StreamQueue::Type::legacy, StreamQueue::Type::blocking,
                            StreamQueue::Type::per_thread, StreamQueue::Type::non_blocking};
constexpr size_t kStreams = kTypes.size();

bool are_ordered(size_t stream, size_t other) {
  return stream == other || (std::min(stream, other) == 0 && std::max(stream, other) < kStreams - 1);
}

// One thing that the app has asked for.
struct Job {
  size_t stream = 0;
  const void* event = nullptr;
  int steps_left = 1;
  bool can_stop = false;
  bool has_returned = false;  // The app's call.
  std::vector<const Job*> needs;
};

// What the driver has been given.
struct Command {
  Job* job = nullptr;
  uint64_t seq = 0;  // 0 for opaque work.
  bool is_variant = false;
};

struct Counts {
  int frozen = 0;
  int skipped = 0;
  int held = 0;
  int races = 0;
};

class Model {
 public:
  Model(unsigned seed, Counts& counts) : random_(seed), may_force_(seed % 3 == 0), counts_(counts) {
    for (const StreamQueue::Type type : kTypes) queues_.emplace_back(group_, type);
  }

  void run() {
    for (int step = 0; step < 400 && !testing::Test::HasFailure(); ++step) {
      take_random_step();
      check();
    }
    for (int round = 0;
         round < 2000 && (order_.held_count() > 0 || !driver_.empty() || !calls_.empty() || is_any_stopped());
         ++round) {
      while (!calls_.empty()) return_from_a_call();
      for (size_t stream = 0; stream < kStreams; ++stream) run_a_step(stream), tend(stream);
    }
    for (const Job& job : jobs_) ASSERT_EQ(job.steps_left, 0) << "some work never ran";
  }

 private:
  // A call that is on its way to the driver.
  struct Call {
    Command command;
    std::unique_ptr<StreamQueue::Submission> submission;
  };
  // A stream's Control.
  struct Stop {
    uint64_t from = UINT64_MAX;
    uint64_t stopped = UINT64_MAX;
  };

  size_t pick(size_t count) { return random_() % count; }

  bool is_any_stopped() const { return std::ranges::any_of(queues_, &StreamQueue::is_stopped); }

  void take_random_step() {
    const size_t stream = pick(kStreams);
    const size_t choice = pick(40);
    if (choice < 6) return ask(stream);
    if (choice < 14) return return_from_a_call();
    if (choice < 26) return run_a_step(stream);
    if (choice < 37) return tend(stream);
    if (choice < 39) return publish_stops();
    if (may_force_) order_.force_through(order_.next_ticket());
  }

  Job& new_job(size_t stream, const void* event) {
    Job job{.stream = stream, .event = event};
    for (const Job& earlier : jobs_) {
      if (earlier.has_returned && are_ordered(stream, earlier.stream)) job.needs.push_back(&earlier);
    }
    return jobs_.emplace_back(std::move(job));
  }

  // As an app thread in its hook.
  void ask(size_t stream) {
    StreamQueue& queue = queues_[stream];
    const size_t kind = pick(6);
    Job& job = new_job(stream, kind == 0 ? &events_[pick(events_.size())] : nullptr);
    const Ticket ticket = order_.next_ticket();
    by_ticket_[ticket] = &job;
    if (kind < 2) {
      if (queue.is_ready(ticket, WorkKind::opaque, job.event)) return begin_opaque(order_.take_ticket());
      queue.hold(std::make_unique<OpaqueWork>(OpaqueWork{.object = job.event}));
    } else {
      constexpr std::array kKinds{KernelKind::without_loops, KernelKind::with_loop, KernelKind::with_loop,
                                  KernelKind::that_only_drains};
      std::unique_ptr<Launch> launch = launch_of(kKinds[kind - 2]);
      job.can_stop = launch->kernel().can_resume();
      job.steps_left = launch->looks_short() ? 2 : 4;
      if (const auto form = form_for(queue, *launch, ticket))
        return begin_launch(std::move(launch), order_.take_ticket(), *form);
      queue.hold(std::move(launch));
    }
    job.has_returned = true;
    ++counts_.held;
  }

  void begin_opaque(Ticket ticket) {
    Job* job = by_ticket_.at(ticket);
    for (const auto& [other, earlier] : by_ticket_) {
      if (other >= ticket || job->event == nullptr || earlier->event != job->event) continue;
      EXPECT_FALSE(queues_[earlier->stream].holds_before(other + 1)) << "uses of an event are out of order";
    }
    StreamQueue& queue = queues_[job->stream];
    std::unique_ptr<StreamQueue::Submission> submission(new auto(queue.begin_opaque()));
    calls_.push_back({{job}, std::move(submission)});
  }

  void begin_launch(std::unique_ptr<Launch> launch, Ticket ticket, LaunchForm form) {
    Job* job = by_ticket_.at(ticket);
    StreamQueue& queue = queues_[job->stream];
    std::unique_ptr<StreamQueue::Submission> submission(
        new auto(queue.begin_launch(std::move(launch), ticket, form)));
    calls_.push_back({{job, queue.pending().back().seq, form == LaunchForm::variant}, std::move(submission)});
  }

  void return_from_a_call() {
    if (calls_.empty()) return;
    const size_t index = pick(calls_.size());
    counts_.races += index > 0;
    return_from(std::next(calls_.begin(), index));
  }

  // Whatever the app meant, work sees the data of all that the driver has got before it.
  void return_from(std::list<Call>::iterator call) {
    Job& job = *call->command.job;
    for (const Command& earlier : driver_) {
      if (are_ordered(job.stream, earlier.job->stream)) job.needs.push_back(earlier.job);
    }
    job.has_returned = true;
    driver_.push_back(call->command);
    calls_.erase(call);
  }

  // As the GPU.
  void run_a_step(size_t stream) {
    const auto first = std::ranges::find_if(
        driver_, [&](const Command& each) { return are_ordered(stream, each.job->stream); });
    if (first == driver_.end() || first->job->stream != stream) return;
    Job& job = *first->job;
    Stop& stop = stops_[stream];
    const bool skips = first->is_variant && first->seq > stop.stopped;
    const bool freezes =
        !skips && first->is_variant && job.can_stop && first->seq >= stop.from && pick(2) == 0;
    counts_.skipped += skips;
    counts_.frozen += freezes;
    if (freezes) stop.stopped = first->seq;
    if (!skips && !freezes) {
      for (const Job* needed : job.needs) ASSERT_EQ(needed->steps_left, 0) << "work ran on half-done data";
      ASSERT_GT(job.steps_left--, 0) << "work ran twice";
    }
    if (skips || freezes || job.steps_left == 0) driver_.erase(first);
  }

  void publish_stops() {
    if (is_any_stopped()) return;
    for (size_t stream = 0; stream < kStreams; ++stream) {
      if (!queues_[stream].has_freezable()) continue;
      stops_[stream].from = queues_[stream].fence();
      queues_[stream].advance_stop(StreamQueue::Stop::published);
    }
  }

  // As the worker.
  void tend(size_t stream) {
    StreamQueue& queue = queues_[stream];
    if (std::ranges::none_of(driver_, [&](const Command& each) { return each.job->stream == stream; }))
      queue.retire(queue.timeline().submitted());
    if (queue.is_stopped() && !queue.is_busy()) {
      queue.advance_stop(StreamQueue::Stop::written);
      queue.advance_stop(StreamQueue::Stop::reading_back);
      queue.replay_from(std::exchange(stops_[stream], {}).stopped);
    }
    if (queue.held().empty()) return;
    HeldWork& first = queue.first_held();
    if (first.opaque) {
      if (!queue.is_ready(first.ticket, WorkKind::opaque, first.object)) return;
      begin_opaque(first.ticket);
    } else {
      const std::optional<LaunchForm> form = form_for(queue, *first.launch, first.ticket);
      if (!form) return;
      begin_launch(std::move(first.launch), first.ticket, *form);
    }
    return_from(std::prev(calls_.end()));
    queue.release_first_held();
  }

  void check() const {
    for (const StreamQueue& queue : queues_) {
      ASSERT_EQ(queue.broken_invariant(), std::nullopt);
      for (const PendingLaunch& each : queue.pending())
        ASSERT_TRUE(may_force_ || !each.launch->may_be_long() || queue.is_freezable(each))
            << "a long launch is fenced";
    }
  }

  std::mt19937 random_;
  bool may_force_;
  Counts& counts_;
  WorkOrder order_;
  QueueGroup group_{order_};
  std::deque<StreamQueue> queues_;
  std::array<char, 2> events_{};
  std::deque<Job> jobs_;
  std::map<Ticket, Job*> by_ticket_;
  std::list<Call> calls_;
  std::list<Command> driver_;
  std::array<Stop, kStreams> stops_;
};

TEST(QueueModel, RunsAllWorkOnceAndOnlyOnFinishedData) {
  const char* asked = getenv("TEST_QUEUE_RUNS");
  const unsigned runs = asked != nullptr ? std::stoul(asked) : 300;
  Counts counts;
  for (unsigned seed = 1; seed <= runs && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Model(seed, counts).run();
  }
  EXPECT_GT(counts.frozen, 0);
  EXPECT_GT(counts.skipped, 0);
  EXPECT_GT(counts.held, 0);
  EXPECT_GT(counts.races, 0);
}

}  // namespace
}  // namespace hkc::cuda
