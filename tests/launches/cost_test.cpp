// What hkc adds to a program that launches much, counted on softgpu.
#include <gmock/gmock.h>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

Outcome run_counted(const Scenario& scenario) {
  Outcome outcome = Trial(scenario.argv(), {{"SOFTGPU_STATS", "1"}}).finish();
  EXPECT_TRUE(as_undisturbed(scenario, outcome));
  return outcome;
}

using ShortKernels = testing::TestWithParam<const char*>;

TEST_P(ShortKernels, RunAtMostOnePercentMoreInstructions) {
  const Scenario scenario = Scenario::of_case("launches", GetParam(), 1000);
  EXPECT_LE(softgpu_count(run_counted(scenario).err, "instructions"), scenario.instructions() * 101 / 100);
}

// More of them than the driver gets at a time, so that some are held.
TEST_P(ShortKernels, RunOnceEachThroughACheckpoint) {
  EXPECT_GT(sweep(Scenario::of_case("launches", GetParam(), 3000), {}, 2).checkpoints, 0);
}

INSTANTIATE_TEST_SUITE_P(Cases, ShortKernels,
                         testing::Values("no_loop", "argument_loop", "memory_loop", "constants"),
                         name_of_parameter);

TEST(Constants, AreNotCopiedForShortKernelsThatTakeTurns) {
  constexpr unsigned kRounds = 500;
  const Scenario scenario = Scenario::of_case("launches", "constants", kRounds);
  EXPECT_LT(softgpu_count(run_counted(scenario).err, "calls"),
            softgpu_count(scenario.undisturbed().err, "calls") + kRounds);
}

TEST(KernelThatWasShort, IsFrozenInFlightOnceItsArgumentsMakeItLong) {
  const Census census = sweep(Scenario::of_case("launches", "short_then_long", 2000), {}, 6);
  EXPECT_GT(census.in_flight, census.checkpoints / 2);
}

using KernelThatGrows = testing::TestWithParam<const char*>;

TEST_P(KernelThatGrows, IsFrozenInFlight) {
  const Scenario scenario = Scenario::of_case("launches", GetParam());
  Trial trial(scenario, {}, {0.5});
  EXPECT_EQ(trial.checkpoint().launches.size(), 1);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

INSTANTIATE_TEST_SUITE_P(Cases, KernelThatGrows,
                         testing::Values("float_end", "float_step", "earlier_start", "constant_end"),
                         name_of_parameter);

TEST(ManyStreams, AreAllFrozenAndReplayed) {
  EXPECT_GT(sweep(Scenario::of_case("launches", "many_streams", 300), {}, 2).checkpoints, 0);
}

}  // namespace
}  // namespace hkc::test
