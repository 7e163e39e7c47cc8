// More kinds of kernel and of build, at fewer points.
#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

constexpr unsigned kPoints = 30;

TEST(InFlight, NestedLoopsWithLiveValuesOfEveryWidth) {
  EXPECT_GT(sweep(Scenario::of_case("kernels", "nested"), {}, kPoints).all_three, 0);
}

TEST(InFlight, BarriersAfterTheFirstWarpHasReturned) {
  EXPECT_GT(sweep(Scenario::of_case("kernels", "returned_warp"), {}, kPoints).all_three, 0);
}

TEST(InFlight, RelocatableDeviceCode) {
  EXPECT_GT(sweep(Scenario::of_case("linked", "linked"), {}, kPoints).all_three, 0);
}

// The host's write of the stop is stuck behind the very kernel, which must notice the host-mapped copy.
TEST(InFlight, WhenStreamsShareOneQueue) {
  const Scenario scenario = Scenario::of_case("kernels", "single_cta", 40000);
  Trial trial(scenario, {{"SOFTGPU_QUEUE", "4"}}, {0.01});
  EXPECT_EQ(trial.checkpoint().launches.at(0).in_flight, 1);
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

TEST(DivergentLoop, BeforeABarrierStopsInFlightByDefault) {
  EXPECT_GT(sweep(Scenario::of_case("kernels", "divergent"), {}, 2 * kPoints).all_three, 0);
}

TEST(TierP, StopsADivergentLoopWhileOthersWaitAtABarrier) {
  EXPECT_GT(
      sweep(Scenario::of_case("kernels", "loops_then_returns"), {{"HKC_TIER_P", "1"}}, kPoints).all_three, 0);
}

TEST(TierP, IsOffByDefault) {
  const Census census = sweep(Scenario::of_case("kernels", "loops_then_returns"), {}, 10);
  EXPECT_EQ(census.in_flight, 0);
  EXPECT_GT(census.finished_and_unstarted, 0);
}

class DebugBuild : public testing::TestWithParam<const char*> {};

// These builds keep addresses of local variables in memory, so stopping between CTAs is all that is promised.
TEST_P(DebugBuild, IsCaughtPartWay) {
  EXPECT_GT(sweep(Scenario::of_case("kernels_debug", GetParam(), 40), {}, 8).part_way, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, DebugBuild,
                         testing::Values("early_return", "local_array", "dynamic_shared", "grid_3d",
                                         "variables", "nested"),
                         name_of_parameter);

}  // namespace
}  // namespace hkc::test
