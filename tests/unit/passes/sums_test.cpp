// Reductions and products, which cost no loop its safepoint.
#include <gtest/gtest.h>

#include "ptx-inject/parse/parser.h"
#include "tests/machine_code/specimens.h"
#include "tests/unit/passes/rig/compiled.h"
#include "tests/unit/passes/rig/random_sums.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test {
namespace {

bool stops_everywhere(const ptx::FreezePlan& plan) {
  return plan.freeze == ptx::Freeze::inflight && !plan.is_partial;
}

Job summing(const std::string& kernel, uint32_t n) {
  return {.ptx = read_file(built("programs/sums.ptx")).value(),
          .kernel = kernel,
          .grid = {2, 1, 1},
          .block = {64, 1, 1},
          .n = n};
}

class Textbook : public testing::TestWithParam<const char*> {};

TEST_P(Textbook, StopsInEachLongLoopWithTierPOff) {
  const Trial trial = compare_frozen_runs(summing(GetParam(), 300), {.poll_instructions = 40}, 1, 3);
  EXPECT_TRUE(stops_everywhere(trial.plan)) << trial.plan.reason;
  EXPECT_GT(trial.saved, 0);
}

TEST_P(Textbook, ComesToRestSoon) {
  Job job = summing(GetParam(), 1'000'000'000);
  job.grid.x = 1;
  const Tally tally = Rig(job, {}).freeze({.after = 50'000});
  EXPECT_EQ(tally.saved, 1);
  EXPECT_LE(tally.latency, 40'000 * job.block.x);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Textbook,
                         testing::Values("mandelbrot", "sum_before_tree", "tree_for_each_row",
                                         "rows_before_tree", "warp_takes_rows", "normalises_rows",
                                         "tiles_if_scaled", "many_brief_sums"),
                         [](const auto& info) { return info.param; });

// A queue is empty after its first run, so each freeze gets fresh memory.
TEST(WorkQueues, StopInEachLongLoopWithTierPOff) {
  for (const char* kernel : {"ctas_draw_rows", "warps_draw_rows"}) {
    SCOPED_TRACE(kernel);
    const Job job = summing(kernel, 600);
    const ptx::RewriteOptions options{.poll_instructions = 40};
    const ptx::FreezePlan plan = ptx::plan_kernel(ptx::parse(job.ptx).value(), kernel, options).value();
    EXPECT_TRUE(stops_everywhere(plan)) << plan.reason;
    Rig plain(job, options);
    const uint64_t length = plain.run_original().instructions;
    for (uint64_t seed = 1; seed < 12; ++seed) {
      Rig frozen(job, options, seed);
      EXPECT_GT(frozen.freeze({.after = length * seed / 24}).saved, 0);
      if (frozen.has_work_left()) frozen.freeze({.after = length / 8});
      if (frozen.has_work_left()) frozen.finish();
      EXPECT_TRUE(plain.memory() == frozen.memory());
    }
  }
}

TEST(Mandelbrot, KeepsItsMachineCode) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  std::vector<Specimen> specimens = specimens_in("", summing("", 0).ptx);
  Specimen& specimen = *std::ranges::find(specimens, "mandelbrot", &Specimen::kernel);
  mark_instructions(specimen.module);
  Builds builds(specimen);
  const ChosenVariants chosen = builds.choose(false);
  for (const Assembled* variant : {&chosen.run, &chosen.resume}) {
    EXPECT_EQ(fused_otherwise(*variant, builds.original()), "");
    for (const LoopChange& loop :
         compare_loops(builds.original().code, variant->code, classify_loops(specimen)))
      EXPECT_LE(loop.instructions_after.value_or(1e9), 1.2 * loop.instructions);
  }
}

TEST(Tiles, NeedNoSafepointOfTheirOwn) {
  const ptx::Module module = ptx::parse(summing("", 0).ptx).value();
  const ptx::Variants variants = ptx::rewrite_kernel(module, "fills_tiles", {.gathering = false}).value();
  EXPECT_TRUE(stops_everywhere(variants.plan)) << variants.plan.reason;
  EXPECT_TRUE(ptx::plan_kernel(module, "tree_for_each_row", {.gathering = false})->is_partial);
}

// Two halves are parked as one word, which must keep its place though the thread still has them.
TEST(Gatherings, LeadBackAThreadThatHoldsHalves) {
  const Job job = summing("holds_halves", 4000);
  Rig plain(job, {});
  plain.run_original();
  Rig rig(job, {.poll_instructions = 60});
  EXPECT_EQ(rig.freeze({.after = 5000, .slots = 0, .promises_room = true}).saved, 0);
  EXPECT_TRUE(rig.found_pool_full());
  if (rig.has_work_left()) rig.finish();
  EXPECT_EQ(rig.memory(), plain.memory());
}

// Returns the share of the kernels that stop in each long loop. The settings are those of random_test.cpp.
double freeze_random_kernels(Job (*generate)(uint64_t), uint64_t count) {
  const uint64_t first = setting("TEST_FIRST_KERNEL", 0);
  uint64_t whole = 0;
  uint64_t saved = 0;
  for (uint64_t seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    const Job job = generate(seed);
    if (count == 1) std::fputs(job.ptx.c_str(), stdout);
    const ptx::RewriteOptions options{.tier_p = seed % 7 == 0, .poll_instructions = 10U << (seed % 4)};
    const Result<Trial> trial = attempt([&] { return compare_frozen_runs(job, options, seed, 2); });
    EXPECT_TRUE(trial) << "seed " << seed << ": " << trial.error().message();
    if (!trial) continue;
    whole += stops_everywhere(trial->plan);
    saved += trial->saved;
  }
  std::printf("%lu of %lu stop in each long loop; %lu CTAs saved\n", whole, count, saved);
  EXPECT_GE(saved, count);
  return static_cast<double>(whole) / static_cast<double>(count);
}

TEST(RandomKernels, GiveTheSameResultIfTheyAreReductions) {
  EXPECT_GE(freeze_random_kernels(random_reduction, (setting("TEST_KERNELS", 120) + 1) / 2), 0.3);
}

TEST(RandomKernels, GiveTheSameResultWithProductsAcrossLoops) {
  EXPECT_GE(freeze_random_kernels(random_products, (setting("TEST_KERNELS", 120) + 3) / 4), 0.3);
}

// softgpu fuses nothing, so only the machine code can show this.
TEST(RandomKernels, GiveTheSameFusedOperationsAsTheirOriginals) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  constexpr const char* kTargets[] = {"sm_80", "sm_90", "sm_120"};
  const uint64_t first = setting("TEST_FIRST_KERNEL", 0);
  for (uint64_t seed = first; seed < first + (setting("TEST_KERNELS", 120) + 29) / 30; ++seed) {
    Specimen specimen = specimens_in("", random_products(seed).ptx).at(0);
    if (ptx::plan_kernel(specimen.module, "k", {})->freeze != ptx::Freeze::inflight) continue;
    specimen.module.version_major = 9;
    specimen.module.target = kTargets[seed % 3];
    mark_instructions(specimen.module);
    Builds builds(specimen);
    const ChosenVariants chosen = builds.choose(false);
    EXPECT_EQ(fused_otherwise(chosen.run, builds.original()), "") << "seed " << seed;
    EXPECT_EQ(fused_otherwise(chosen.resume, builds.original()), "") << "seed " << seed;
  }
}

}  // namespace
}  // namespace hkc::test
