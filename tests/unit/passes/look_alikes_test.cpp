// Loops that wait for other CTAs, loops that only look as if they did, clocks, and cooperative kernels.
#include <gtest/gtest.h>

#include "ptx-inject/parse/parser.h"
#include "src/base/file.h"
#include "tests/machine_code/assembler.h"
#include "tests/support/paths.h"
#include "tests/unit/passes/rig/random_shapes.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test::look_alikes {
namespace {

using ptx::Freeze;

Job job_of(const char* kernel) {
  static const std::string text = read_file(built("programs/look_alikes.ptx")).value();
  return {.ptx = text, .kernel = kernel, .block = {64, 1, 1}, .n = 40};
}

ptx::FreezePlan plan_of(const char* kernel, const ptx::RewriteOptions& options = {}) {
  static const ptx::Module module = ptx::parse(job_of(kernel).ptx).value();
  return ptx::plan_kernel(module, kernel, options).value();
}

// A queue is empty after its first run, so each freeze gets fresh memory.
uint32_t count_saved_ctas(const Job& job) {
  const ptx::RewriteOptions options{.poll_instructions = 60};
  Rig plain(job, options);
  const uint64_t length = plain.run_original().instructions;
  Rig frozen(job, options, 2);
  uint32_t saved = frozen.freeze({.after = length / 3}).saved;
  if (frozen.has_work_left()) saved += frozen.freeze({.after = length / 4}).saved;
  if (frozen.has_work_left()) frozen.finish();
  EXPECT_TRUE(plain.memory() == frozen.memory());
  return saved;
}

TEST(LookAlikes, ThatWaitForNobodyFreezeInFlight) {
  for (const char* kernel :
       {"tallies_up_to_a_loaded_bound", "calls_up_to_a_loaded_bound", "scatters", "tallies_in_shared_memory",
        "transports_photons", "threads_draw_tickets", "warps_draw_tickets", "ctas_draw_tickets",
        "tickets_count_down", "tickets_with_a_call_and_a_fence", "measures_cycles", "pauses_for_cycles"}) {
    SCOPED_TRACE(kernel);
    EXPECT_EQ(plan_of(kernel).freeze, Freeze::inflight) << plan_of(kernel).reason;
    EXPECT_GT(count_saved_ctas(job_of(kernel)), 0);
  }
}

TEST(LookAlikes, ThatWaitDrain) {
  const ptx::Module debug = ptx::parse(read_file(built("programs/look_alikes_debug.ptx")).value()).value();
  for (const char* kernel : {"polls_by_adding_zero",
                             "polls_by_adding_a_parameter",
                             "polls_beside_a_tally",
                             "polls_floats_beside_a_tally",
                             "scans_flags_beside_a_tally",
                             "polls_through_global_memory",
                             "polls_through_another_warp",
                             "polls_by_an_async_copy",
                             "polls_through_two_names",
                             "polls_through_a_tally",
                             "acquires_and_then_loads",
                             "pauses_in_a_call",
                             "polls_in_a_call",
                             "takes_a_ticket_lock",
                             "takes_a_semaphore",
                             "takes_each_step_back",
                             "takes_each_step_back_in_a_call",
                             "reads_past_a_writer",
                             "backs_off_between_draws",
                             "draws_up_to_a_moving_tail",
                             "draws_until_a_slot_is_filled",
                             "consumes_what_is_produced"}) {
    EXPECT_TRUE(plan_of(kernel).reason.starts_with("a loop may wait for another CTA")) << kernel;
    EXPECT_EQ(ptx::plan_kernel(debug, kernel, {})->freeze, Freeze::drain) << kernel;
  }
}

TEST(LookAlikes, MayReportTheTimeOfDayButNotActOnIt) {
  EXPECT_EQ(plan_of("reports_the_time").freeze, Freeze::inflight);
  EXPECT_EQ(plan_of("times_out").freeze, Freeze::cta);
}

TEST(CooperativeKernels, StopAllTheirCtasAtOneBarrier) {
  for (const char* kernel : {"steps_in_time", "converges_as_a_grid", "arrives_and_waits_later",
                             "syncs_in_a_call", "locks_between_barriers"}) {
    SCOPED_TRACE(kernel);
    EXPECT_TRUE(plan_of(kernel).stops_as_grid) << plan_of(kernel).reason;
    Job job = job_of(kernel);
    job.needs_all_resident = job.is_cooperative = true;
    EXPECT_EQ(count_saved_ctas(job), 2 * job.grid.x);
  }
}

TEST(CooperativeKernels, SayWhetherTheyWaitForAnythingElse) {
  EXPECT_FALSE(plan_of("steps_in_time").spins_between_barriers);
  EXPECT_TRUE(plan_of("locks_between_barriers").spins_between_barriers);
}

TEST(CooperativeKernels, SayWhetherALongLoopHasNoBarrier) {
  EXPECT_FALSE(plan_of("steps_in_time").is_partial);
  EXPECT_TRUE(plan_of("locks_between_barriers").is_partial);
}

TEST(CooperativeKernels, DrainIfTheyCannotStopAsAGrid) {
  for (const char* kernel : {"lends_its_grid", "keeps_its_workspace"})
    EXPECT_EQ(plan_of(kernel, {.tier_p = true}).freeze, Freeze::drain) << kernel;
  EXPECT_EQ(plan_of("steps_in_time", {.best = Freeze::cta}).freeze, Freeze::drain);
  EXPECT_EQ(plan_of("steps_in_time", {.tier_u = false}).freeze, Freeze::drain);
}

TEST(LookAlikes, HaveVariantsThatAssemble) {
  for (const char* kernel : {"measures_cycles", "converges_as_a_grid"}) {
    const ptx::Variants variants =
        ptx::rewrite_kernel(ptx::parse(job_of(kernel).ptx).value(), kernel, {}).value();
    EXPECT_EQ(assemble(variants.ptx, "sm_90").size(), 2) << kernel;
  }
}

// Freezes a quarter of TEST_KERNELS kernels, each of whose plans with default settings must pass `is_right`.
void try_random(Job (*make)(uint64_t), bool tier_p, bool (*is_right)(const ptx::FreezePlan&)) {
  const uint64_t first = setting("TEST_FIRST_KERNEL", 0);
  const uint64_t count = (setting("TEST_KERNELS", 120) + 3) / 4;
  uint64_t caught = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Job job = make(seed);
    if (count == 1) std::fputs(job.ptx.c_str(), stdout);
    const ptx::FreezePlan plan = ptx::plan_kernel(ptx::parse(job.ptx).value(), "k", {}).value();
    ASSERT_TRUE(is_right(plan)) << "seed " << seed << ": " << plan.reason;
    const ptx::RewriteOptions options{.tier_p = tier_p, .poll_instructions = 10U << (seed % 6)};
    const Result<Trial> trial = attempt([&] { return compare_frozen_runs(job, options, seed, 2); });
    ASSERT_TRUE(trial) << "seed " << seed << ": " << trial.error().message();
    caught += trial->saved > 0;
  }
  std::printf("%lu of %lu were caught in flight\n", caught, count);
  EXPECT_GE(caught, count / 2);
}

TEST(RandomKernels, GiveTheSameResultIfTheyOnlyLookAsIfTheyWaited) {
  try_random(random_look_alike, false, [](const ptx::FreezePlan& plan) {
    return plan.reason.find("may wait for") == std::string::npos;
  });
}

TEST(RandomKernels, GiveTheSameResultIfTheirWaitsAreDisguised) {
  try_random(random_disguised_wait, true,
             [](const ptx::FreezePlan& plan) { return plan.freeze == Freeze::drain; });
}

TEST(RandomKernels, GiveTheSameResultIfTheyCooperate) {
  try_random(random_cooperative_kernel, false,
             [](const ptx::FreezePlan& plan) { return plan.stops_as_grid; });
}

}  // namespace
}  // namespace hkc::test::look_alikes
