// Kernels that wait for something never deadlock a checkpoint.
#include <gmock/gmock.h>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class WaitingCtas : public testing::TestWithParam<const char*> {};

// A deadlock would end in a refusal, which fails the sweep.
TEST_P(WaitingCtas, NeverDeadlockACheckpoint) {
  const Census census = sweep(Scenario::of_case("waiting", GetParam()), {{"HKC_TIMEOUT", "60s"}}, 12);
  EXPECT_GT(census.checkpoints, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, WaitingCtas,
                         testing::Values("cub_scan", "cub_sort", "spin_lock", "handoff"), name_of_parameter);

using CooperativeLaunch = testing::TestWithParam<const char*>;

TEST_P(CooperativeLaunch, IsFrozenAtAGridBarrier) {
  const Census census = sweep(Scenario::of_case("waiting", GetParam(), 100), {{"HKC_TIMEOUT", "60s"}}, 6);
  EXPECT_GT(census.in_flight, 0);
  EXPECT_EQ(census.unstarted, 0);
}

TEST_P(CooperativeLaunch, IsFrozenAgainAfterItsResume) {
  const Scenario scenario = Scenario::of_case("waiting", GetParam(), 100);
  Trial trial(scenario, {}, {0.2, 0.2});
  Census census;
  census.add(trial.checkpoint());
  const Checkpoint second = trial.checkpoint();
  census.add(second);
  EXPECT_TRUE(on_gpu() || census.in_flight == 2);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  trial.restart(second.image);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

INSTANTIATE_TEST_SUITE_P(Kernels, CooperativeLaunch, testing::Values("grid_sync", "grid_syncs_in_a_row"),
                         name_of_parameter);

class WaitingCtasInTierP : public testing::TestWithParam<const char*> {};

// A resumed launch often has room for fewer CTAs than were saved, and would hang if they did not take turns.
TEST_P(WaitingCtasInTierP, AreResumedInFlight) {
  const Environment env{{"HKC_TIMEOUT", "60s"}, {"HKC_TIER_P", "1"}, {"SOFTGPU_RESIDENT", "1-6"}};
  EXPECT_GT(sweep(Scenario::of_case("waiting", GetParam()), env, 12).in_flight, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, WaitingCtasInTierP,
                         testing::Values("spin_lock", "in_turn", "handoff", "long_then_lock"),
                         name_of_parameter);

TEST(CubInTierP, IsCaughtPartWay) {
  const Environment env{{"HKC_TIMEOUT", "60s"}, {"HKC_TIER_P", "1"}, {"SOFTGPU_RESIDENT", "1-6"}};
  EXPECT_GT(sweep(Scenario::of_case("waiting", "cub_scan"), env, 12).part_way, 0);
}

TEST(KernelsThatWaitForEachOther, BothGetRoomAfterAFreeze) {
  const Scenario scenario({"programs/waiting", "crowd"});
  for (const char* seed : {"1", "2", "3", "4"}) {
    Trial trial(scenario.argv(), {{"HKC_TIER_P", "1"}, {"SOFTGPU_RESIDENT", "64"}, {"SOFTGPU_SEED", seed}});
    trial.process().await_err("launched");
    const Checkpoint checkpoint = trial.checkpoint();
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish())) << seed;
    trial.restart(checkpoint.image);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish())) << seed;
  }
}

using ConsumerThatFillsTheGpu = testing::TestWithParam<const char*>;

// If it got the places of the frozen producer, neither would ever end.
TEST_P(ConsumerThatFillsTheGpu, LeavesTheProducerItsRoom) {
  const Scenario scenario = Scenario::of_case("waiting", GetParam(), 20000);
  for (const char* seed : {"1", "2", "3"}) {
    SCOPED_TRACE(seed);
    Trial trial(scenario.argv(),
                {{"SOFTGPU_RESIDENT", "64"}, {"SOFTGPU_SEED", seed}, {"SOFTGPU_HOLD_AT", "1000000"}});
    // The program says "launched", and softgpu that it is held, in either order.
    for (int line = on_gpu() ? 1 : 2; line > 0; --line) trial.process().await_err("");
    const Checkpoint checkpoint = trial.checkpoint();
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
    trial.restart(checkpoint.image);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  }
}

INSTANTIATE_TEST_SUITE_P(Forms, ConsumerThatFillsTheGpu,
                         testing::Values("consumer", "consumer_in_graph", "consumer_in_destroyed_stream",
                                         "late_consumer"),
                         name_of_parameter);

TEST(RestlessKernel, IsResumedInTierP) {
  const Scenario scenario({"programs/waiting", "restless"});
  Trial trial(scenario.argv(), {{"HKC_TIER_P", "1"}});
  trial.process().await_err("launched");
  const Checkpoint checkpoint = trial.checkpoint();
  EXPECT_EQ(checkpoint.launches.size(), 1);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  trial.restart(checkpoint.image);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

TEST(RestlessKernel, TimesOutIsNamedAndRunsOn) {
  const Scenario scenario({"programs/waiting", "restless"});
  Trial trial(scenario.argv(), {{"HKC_TIMEOUT", "1s"}});
  trial.process().await_err("launched");
  EXPECT_THAT(trial.request(), AllOf(HasSubstr("checkpoint refused"), HasSubstr("wait_for_flag")));
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

}  // namespace
}  // namespace hkc::test
