// No variant of a legal kernel faults or hangs, and ordinary kernels don't pay for that.
#include <gtest/gtest.h>

#include "tests/unit/passes/rig/compiled.h"

namespace hkc::test {
namespace {

using ptx::Freeze;

Job hazard(const std::string& kernel, uint32_t n = 150) {
  return {
      .ptx = read_file(built("programs/hazards.ptx")).value(), .kernel = kernel, .block = {64, 1, 1}, .n = n};
}

Trial try_hazard(const Job& job, ptx::RewriteOptions options = {}) {
  options.poll_instructions = 60;
  return compare_frozen_runs(job, options, 1, 5);
}

std::string name_of_case(const testing::TestParamInfo<const char*>& info) { return info.param; }

class LanesPair : public testing::TestWithParam<const char*> {};
class ThreadsPair : public testing::TestWithParam<const char*> {};
class CtasWait : public testing::TestWithParam<const char*> {};
class Ordinary : public testing::TestWithParam<const char*> {};

TEST_P(LanesPair, AndStopOnlyWhileTheyAreTogether) {
  for (const bool tier_p : {false, true}) {
    const Trial trial = try_hazard(hazard(GetParam()), {.tier_p = tier_p});
    EXPECT_EQ(trial.plan.freeze, Freeze::inflight) << trial.plan.reason;
  }
}
INSTANTIATE_TEST_SUITE_P(Hazards, LanesPair,
                         testing::Values("syncwarps_pair", "shuffles_pair", "votes_pair", "shuffle_laps",
                                         "syncwarp_skews", "pair_around_loop"),
                         name_of_case);

TEST_P(ThreadsPair, AtBarriersWhichTakesTierP) {
  EXPECT_EQ(try_hazard(hazard(GetParam())).plan.freeze, Freeze::cta);
  EXPECT_GT(try_hazard(hazard(GetParam()), {.tier_p = true}).saved, 0);
}
INSTANTIATE_TEST_SUITE_P(Hazards, ThreadsPair,
                         testing::Values("barriers_pair", "barrier_laps", "syncthreads_laps"), name_of_case);

TEST_P(CtasWait, SoTheKernelDrainsOrAllOfThemStop) {
  Job job = hazard(GetParam(), 70);
  job.needs_all_resident = true;
  for (const Freeze best : {Freeze::inflight, Freeze::cta})
    ASSERT_EQ(Rig(job, {.best = best}).variants().plan.freeze, Freeze::drain);
  const Trial trial = try_hazard(job, {.tier_p = true});
  EXPECT_TRUE(trial.plan.waits) << trial.plan.reason;
  EXPECT_GT(trial.saved, 0);
}
INSTANTIATE_TEST_SUITE_P(Hazards, CtasWait,
                         testing::Values("lock_opens_loop", "lock_is_tried_each_trip", "waits_at_barrier",
                                         "waits_at_vote", "waits_through_broadcast", "waits_in_a_scan",
                                         "waits_in_rotation", "waits_with_patience", "waits_on_floats",
                                         "waits_bare", "waits_in_a_bare_scan", "waits_until_callee_exits"),
                         name_of_case);

TEST_P(Ordinary, KernelsStillStopInFlight) {
  const Trial trial = try_hazard(hazard(GetParam()));
  EXPECT_TRUE(trial.plan.reason.starts_with("stops in each")) << trial.plan.reason;
  EXPECT_GT(trial.saved, 0);
}
INSTANTIATE_TEST_SUITE_P(Hazards, Ordinary,
                         testing::Values("sparse_rows", "warp_for_each_row", "bound_beside_barrier",
                                         "merges_lists", "chases_pointers", "searches_and_probes",
                                         "converges"),
                         name_of_case);

TEST(Hazards, AWarpThatWaitsForAnotherOnAPlainLoadIsLeftToFinish) {
  const Trial trial = try_hazard(hazard("waits_for_own_warp", 20));
  EXPECT_EQ(trial.plan.freeze, Freeze::cta);
  EXPECT_TRUE(trial.plan.reason.starts_with("a loop may wait for another thread")) << trial.plan.reason;
}

TEST(Hazards, AKernelThatWaitsResumesThoughItsCtasStartOutOfOrder) {
  Job job = hazard("waits_for_the_cta_before", 2000);
  job.grid.x = 9;
  job.needs_ctas_in_order = true;
  EXPECT_GT(try_hazard(job, {.tier_p = true}).saved, 0);
}

TEST(Hazards, ALooseWarpStopsSoonIfItsLanesKeepTogether) {
  Job job = hazard("syncwarps_pair", 1'000'000'000);
  job.grid.x = 1;
  job.block.x = 40;
  const Tally tally = Rig(job, {}).freeze({.after = 10'000});
  EXPECT_EQ(tally.saved, 1);
  EXPECT_LE(tally.latency, 50'000 * job.block.x);
}

TEST(Hazards, AFailedAssertNamesItsOwnBlockAfterAResume) {
  for (const Freeze best : {Freeze::inflight, Freeze::cta}) {
    Job job = hazard("asserts");
    job.grid = {2, 4, 1};
    EXPECT_GT(try_hazard(job, {.best = best}).declined, 0);
    job.n = 1001;
    Rig rig(job, {.best = best, .poll_instructions = 60});
    rig.freeze({.after = 1000});
    const Status finished = attempt([&] { rig.finish(); });
    ASSERT_FALSE(finished);
    EXPECT_NE(finished.error().message().find("block: [1,2,0]"), std::string::npos)
        << finished.error().message();
  }
}

// The host's count of the CTAs that can be resident might be too low.
TEST(Hazards, ACtaThatGathersAndFindsNoSlotGoesOn) {
  for (const char* kernel : {"diverges_before_barrier", "diverges_before_shuffle", "nest_before_reduction"}) {
    SCOPED_TRACE(kernel);
    Rig plain(compiled(kernel, 400), {});
    plain.run_original();
    Rig rig(compiled(kernel, 400), {.poll_instructions = 60});
    EXPECT_EQ(rig.freeze({.after = 5000, .slots = 0, .promises_room = true}).saved, 0);
    EXPECT_TRUE(rig.found_pool_full());
    if (rig.has_work_left()) rig.finish();
    EXPECT_EQ(rig.memory(), plain.memory());
  }
}

}  // namespace
}  // namespace hkc::test
