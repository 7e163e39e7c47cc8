// A long kernel freezes at once whatever is queued behind it, and all of that runs exactly once, in order.
#include <csignal>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

// Long enough for a CTA to be polled many times.
Scenario long_case(const std::string& program, const std::string& name) {
  return Scenario::of_case(program, name, 2000);
}

// Most of each run is its long kernels, so most freezes must catch one.
void expect_frozen_at_once(const Census& census) { EXPECT_GT(census.part_way, census.checkpoints / 2); }

using Streams = testing::TestWithParam<const char*>;

TEST_P(Streams, FreezeWithWorkBehind) {
  expect_frozen_at_once(sweep(long_case("streams", GetParam()), {}, 12));
}

INSTANTIATE_TEST_SUITE_P(Cases, Streams,
                         testing::Values("legacy", "per_thread", "blocking", "non_blocking", "across_streams",
                                         "pageable", "stream_query", "event_query", "destroyed_early",
                                         "capture_behind", "joins_capture", "host_to_host", "pool",
                                         "registered", "threads", "threads_per_thread", "reset", "constants"),
                         name_of_parameter);

TEST(SeveralGpus, AreSavedTogether) {
  const Environment two = {{"SOFTGPU_DEVICES", "2"}};
  const Scenario scenario = long_case("streams", "threads");
  for (const Point& point : points(6)) {
    Trial trial(scenario, point.env + two, {point.moment});
    SCOPED_TRACE(trial.command());
    const std::string image = trial.checkpoint().image;
    ASSERT_TRUE(as_undisturbed(scenario, trial.finish())) << "continued";
    trial.restart(image, two);
    ASSERT_TRUE(as_undisturbed(scenario, trial.finish())) << "restarted";
  }
}

TEST(SkippedKernels, AreHeldBehindALongOne) {
  expect_frozen_at_once(sweep(long_case("streams", "legacy"), {{"HKC_SKIP", "^scenario::fold"}}, 12));
}

TEST(ManagedMemory, IsServedFromTheHostOnRequest) {
  expect_frozen_at_once(sweep(long_case("streams", "managed"), {{"HKC_MANAGED", "host"}}, 6));
}

TEST(FailedWork, AVariantThatDoesNotLaunchLeavesItToTheOriginal) {
  if (on_gpu()) GTEST_SKIP() << "needs a driver that can be told to fail";
  const Scenario scenario = Scenario::of_case("streams", "legacy");
  // The first two launches are captured.
  Trial trial(scenario, {{"SOFTGPU_FAIL", "cuLaunchKernel:3"}}, {0.5});
  EXPECT_TRUE(trial.checkpoint().launches.empty());
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

TEST(FailedWork, HeldWorkFailsTheNextWait) {
  if (on_gpu()) GTEST_SKIP() << "needs a driver that can be told to fail";
  Trial trial(long_case("streams", "legacy"), {{"SOFTGPU_FAIL", "cuMemsetD8Async"}}, {0.5});
  trial.reach_moment();
  trial.process().signal(SIGUSR1);
  const Outcome outcome = trial.finish();
  EXPECT_EQ(outcome.status, 1) << outcome.out << outcome.err;
}

TEST(TimedOutCheckpoints, LeaveRoomForTheNextToSaveCtas) {
  Trial trial({built("programs/streams"), "beside_a_waiter"},
              {{"HKC_TIMEOUT", "2s"}, {"SOFTGPU_RESIDENT", "4"}, {"SOFTGPU_LOAD_WAITS", "1"}});
  trial.process().await_err("launched");
  for (int i = 0; i < 2; ++i) EXPECT_NE(trial.request().find("wait_for_flag"), std::string::npos);
  trial.process().signal(SIGUSR2);
  trial.process().await_err("released");
  const Checkpoint checkpoint = trial.checkpoint();
  ASSERT_EQ(checkpoint.launches.size(), 1);
  EXPECT_GT(checkpoint.launches[0].in_flight, 0);
}

using DriverApi = testing::TestWithParam<const char*>;

TEST_P(DriverApi, Freezes) { expect_frozen_at_once(sweep(long_case("driver_api", GetParam()), {}, 4)); }

INSTANTIATE_TEST_SUITE_P(Cases, DriverApi,
                         testing::Values("nvrtc", "linked", "two_contexts", "virtual_memory"),
                         name_of_parameter);

TEST(DriverApiContext, MayBeHalfDestroyedWhenACheckpointBegins) {
  if (on_gpu()) GTEST_SKIP() << "the program counts on how softgpu frees a context's memory";
  Trial trial({built("programs/driver_api"), "destroyed_during_checkpoint", "trips=40"}, {});
  trial.process().await_err("finished");
  const Outcome outcome = trial.finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_NE(outcome.err.find("checkpoint saved"), std::string::npos) << outcome.err;
}

// Each program is frozen three times in one run, and restarted from the last image.
TEST(RandomPrograms, MatchTheirUndisturbedRuns) {
  const std::vector<Point> chosen = points(40);
  Census census;
  for (const Point& point : chosen) {
    setenv("TEST_PROGRAM", std::to_string(point.seed).c_str(), 1);
    const Scenario scenario = Scenario::of_case("streams", "random", 1000);
    Trial trial(scenario, point.env, {point.moment * 0.6, 0.01, 0.15});
    SCOPED_TRACE(fmt::format("TEST_PROGRAM={} {}", point.seed, trial.command()));
    std::vector<std::string> images;
    for (int i = 0; i < 3; ++i) {
      const Checkpoint checkpoint = trial.checkpoint();
      census.add(checkpoint);
      images.push_back(checkpoint.image);
    }
    ASSERT_TRUE(as_undisturbed(scenario, trial.finish())) << "continued";
    trial.restart(images.back());
    ASSERT_TRUE(as_undisturbed(scenario, trial.finish())) << "restarted";
  }
  expect_frozen_at_once(census);
}

}  // namespace
}  // namespace hkc::test
