// Uses of the driver that are easy to get wrong: each is frozen rightly, or refused by name.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

void expect_resumed_in_flight(const std::string& name, const Environment& machine = {}) {
  const Scenario scenario = Scenario::of_case("launches", name, 2000);
  Trial trial(scenario, machine, {0.3});
  const Checkpoint checkpoint = trial.checkpoint();
  ASSERT_EQ(checkpoint.launches.size(), 1);
  EXPECT_GT(checkpoint.launches[0].in_flight, 0);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  trial.restart(checkpoint.image, machine);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

std::string answer_to_checkpoint(const std::string& name) {
  const Scenario scenario = Scenario::of_case("launches", name);
  Trial trial(scenario.argv(), {});
  trial.process().await_err("launched");
  std::string answer = trial.request();
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  return answer;
}

TEST(ArgumentsInOneBlock, AreReadWhereTheDriverHasThem) {
  for (const char* sm : {"80", "90"}) {
    SCOPED_TRACE(sm);
    expect_resumed_in_flight("aligned_parameter", {{"SOFTGPU_SM", sm}});
  }
}

TEST(HarmlessAttributes, StayOnTheResumedLaunchAndOnTheOneBehindIt) {
  const Scenario scenario = Scenario::of_case("launches", "attributes", 1000);
  Trial trial(scenario, {{"SOFTGPU_STATS", "1"}}, {0.15});
  const Checkpoint checkpoint = trial.checkpoint();
  ASSERT_EQ(checkpoint.launches.size(), 1);
  EXPECT_GT(checkpoint.launches[0].in_flight, 0);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  trial.restart(checkpoint.image);
  const Outcome restarted = trial.finish();
  EXPECT_TRUE(as_undisturbed(scenario, restarted));
  EXPECT_THAT(restarted.err, testing::ContainsRegex("with priority -2.*with priority -1"));
}

TEST(OverlapWithTheLaunchBefore, RunsTheOriginal) {
  const Scenario scenario = Scenario::of_case("launches", "overlap_attribute");
  Trial trial(scenario, {}, {0.15});
  EXPECT_TRUE(trial.checkpoint().launches.empty());
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

// The driver runs the program's cubin, so only the variants need its JIT.
TEST(PtxNewerThanTheDriver, StillGivesVariants) {
  expect_resumed_in_flight("plain", {{"SOFTGPU_DRIVER_VERSION", "12080"}});
}

TEST(RefusedCall, ThatFailsChangesNothing) { expect_resumed_in_flight("failed_export"); }

TEST(ManagedPool, IsRefusedByName) {
  EXPECT_THAT(answer_to_checkpoint("managed_pool"), HasSubstr("refused: the program allocates from a pool"));
}

TEST(ManagedVariable, IsRefusedByNameWithoutBeingAskedFor) {
  for (const char* name : {"managed_variable", "linked_managed_variable"})
    EXPECT_THAT(answer_to_checkpoint(name), HasSubstr("__managed__ variable, tally"));
}

TEST(Cupti, IsRefusedOnlyOnceItIsStarted) {
  std::string library;
  for (const char* folder : {"lib64", "lib", "extras/CUPTI/lib64"}) {
    const std::string path = toolkit(folder) + "/libcupti.so.13";
    if (std::filesystem::exists(path)) library = path;
  }
  if (library.empty()) GTEST_SKIP() << "the toolkit has no CUPTI";
  setenv("TEST_CUPTI", library.c_str(), 1);
  EXPECT_THAT(answer_to_checkpoint("cupti_loaded"), HasSubstr("checkpoint saved"));
  EXPECT_THAT(answer_to_checkpoint("cupti_started"), HasSubstr("refused: the program has started CUPTI"));
}

TEST(GraphsThatHaveEnded, KeepNoKernelFromFreezing) {
  const Scenario scenario = Scenario::of_case("launches", "behind_graphs", 2000);
  Trial trial(scenario, {}, {0.3});
  EXPECT_FALSE(trial.checkpoint().launches.empty());
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

using WithNoCheckpoint = testing::TestWithParam<const char*>;

TEST_P(WithNoCheckpoint, EndsAsWithoutHkc) {
  const Scenario scenario = Scenario::of_case("launches", GetParam());
  EXPECT_TRUE(as_undisturbed(scenario, Trial(scenario.argv(), {}).finish()));
}

INSTANTIATE_TEST_SUITE_P(Programs, WithNoCheckpoint,
                         testing::Values("own_constant", "reused_event", "reused_event_behind_long",
                                         "event_awaited_twice", "own_stream_waits_for_host",
                                         "free_beside_capture", "capture_beside_own_streams"),
                         name_of_parameter);

}  // namespace
}  // namespace hkc::test
