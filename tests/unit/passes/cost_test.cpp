// What variants cost in the kinds of loop that rewriting is apt to spoil. `make bench BENCH=machine_code` has
// the same measures for many more kernels.
#include <gtest/gtest.h>

#include "src/base/file.h"
#include "tests/machine_code/loops.h"
#include "tests/machine_code/specimens.h"
#include "tests/support/paths.h"
#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {
namespace {

Job costly(const std::string& kernel, uint32_t n) {
  return {.ptx = read_file(built("programs/costly.ptx")).value(),
          .kernel = kernel,
          .grid = {1, 1, 1},
          .block = {64, 1, 1},
          .n = n};
}

void expect_loops_unspoiled(const Job& job, const char* target) {
  std::vector<Specimen> specimens = specimens_in("", job.ptx);
  Specimen& specimen = *std::ranges::find(specimens, job.kernel, &Specimen::kernel);
  specimen.module.target = target;
  mark_instructions(specimen.module);
  Builds builds(specimen);
  const ChosenVariants chosen = builds.choose(false);
  ASSERT_EQ(chosen.plan.freeze, ptx::Freeze::inflight) << chosen.plan.reason;
  for (const Assembled* variant : {&chosen.run, &chosen.resume}) {
    SCOPED_TRACE(variant == &chosen.run ? "run" : "resume");
    const std::vector<LoopChange> loops =
        compare_loops(builds.original().code, variant->code, classify_loops(specimen));
    EXPECT_NE(std::ranges::count(loops, true, &LoopChange::is_hot), 0);
    for (const LoopChange& loop : loops) {
      EXPECT_FALSE(loop.lost_reconvergence) << "at " << loop.start;
      if (!loop.is_hot) continue;
      EXPECT_LE(loop.instructions_after.value_or(1e9), 1.2 * loop.instructions) << "at " << loop.start;
    }
  }
}

class DivergentLoop : public testing::TestWithParam<const char*> {};

TEST_P(DivergentLoop, KeepsItsReconvergence) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  expect_loops_unspoiled(costly(GetParam(), 0), "sm_90");
}

TEST_P(DivergentLoop, GivesTheSameResultWhenFrozen) {
  EXPECT_GT(compare_frozen_runs(costly(GetParam(), 200), {.poll_instructions = 100}, 1, 12).saved, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, DivergentLoop,
                         testing::Values("ragged_rows", "draws_until_accepted", "ragged_rows_before_barrier"),
                         [](const auto& info) { return info.param; });

class RareBranch : public testing::TestWithParam<const char*> {};

TEST_P(RareBranch, IsNotChargedToTheTripsThatSkipIt) {
  Rig rig(costly(GetParam(), 4000), {});
  const uint64_t before = rig.run_original().instructions;
  EXPECT_LE(rig.finish().instructions, before * 105 / 100);
}

TEST_P(RareBranch, DoesNotDelayAFreezeWhenEachTripTakesIt) {
  const Job job = costly(GetParam(), 1'000'000'001);
  Rig rig(job, {});
  for (const uint64_t after : {5'000, 700'000}) {
    const Tally tally = rig.freeze({.after = after});
    EXPECT_EQ(tally.saved, 1);
    EXPECT_LE(tally.latency, 25'000 * job.block.x);
  }
}

TEST_P(RareBranch, GivesTheSameResultWhenFrozen) {
  EXPECT_GT(compare_frozen_runs(costly(GetParam(), 41), {.poll_instructions = 8000}, 1, 4).saved, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, RareBranch,
                         testing::Values("rare_for_a_thread", "rare_for_the_cta", "rare_between_shuffles",
                                         "rare_between_barriers", "rare_with_no_counter"),
                         [](const auto& info) { return info.param; });

// As in cuBLAS's trsm: the loop that polls is in one arm of a branch on a loaded value, and lanes that part
// in the other arm meet where the two do.
Job polls_in_one_arm() {
  std::string work;
  for (int i = 0; i < 40; ++i) work += "mad.lo.u32 %sum, %sum, 3, %i;\nxor.b32 %sum, %sum, %tile;\n";
  return {.ptx = fmt::format(R"(.version 8.0
    .target sm_80
    .address_size 64
    .visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n) {{
      .reg .b32 %n, %id, %factor, %tile, %kind, %i, %sum;
      .reg .b64 %in, %out;
      .reg .pred %solves, %skips, %steps, %more;
      ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u32 %n, [n];
      ld.global.u32 %factor, [%in];
      mov.u32 %id, %tid.x; mov.u32 %sum, %id; mov.u32 %tile, 0;
      mad.wide.u32 %out, %id, 4, %out;
    tile:
      add.u32 %kind, %factor, %tile; and.b32 %kind, %kind, 48;
      setp.ne.u32 %solves, %kind, 0; @%solves bra solve;
      setp.lt.u32 %skips, %id, %tile; @%skips bra next;
      mad.lo.u32 %sum, %sum, 5, %tile;
      st.global.u32 [%out], %sum;
      bra.uni next;
    solve:
      bar.sync 0;
      add.u32 %i, %tile, 16; setp.ge.u32 %steps, %i, %n; @%steps bra solved;
    step:
      bar.sync 0;
      {}
      add.u32 %i, %i, 16; setp.lt.u32 %steps, %i, %n; @%steps bra step;
    solved:
      bar.sync 0;
      add.u32 %sum, %sum, %kind;
      st.global.u32 [%out], %sum;
    next:
      add.u32 %tile, %tile, 16; setp.lt.u32 %more, %tile, %n; @%more bra tile;
      ret;
    }})",
                             work),
          .grid = {1, 1, 1},
          .block = {64, 1, 1},
          .n = 200};
}

TEST(LoopInOneArm, LeavesTheOtherArmItsJoin) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  expect_loops_unspoiled(polls_in_one_arm(), "sm_90");
}

TEST(LoopInOneArm, GivesTheSameResultWhenFrozen) {
  EXPECT_GT(compare_frozen_runs(polls_in_one_arm(), {.poll_instructions = 200}, 1, 6).saved, 0);
}

// As in Triton's products: each trip loads the words for the next, and carries them over as halves.
Job carries_halves() {
  std::string load;
  std::string use;
  for (int i = 0; i < 8; ++i) {
    load += fmt::format("ld.volatile.global.b32 %word, [%in+{}]; mov.b32 {{%low{}, %high{}}}, %word;\n",
                        4 * i, i, i);
    use += fmt::format("mov.b32 %word, {{%low{}, %high{}}}; mad.lo.u32 %sum, %sum, %sum, %word;\n", i, i);
  }
  return {.ptx = fmt::format(R"(.version 8.0
    .target sm_80
    .address_size 64
    .visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n) {{
      .reg .b16 %low<8>, %high<8>;
      .reg .b32 %word, %sum, %n, %id;
      .reg .b64 %in, %out;
      .reg .pred %more;
      ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u32 %n, [n];
      mov.u32 %id, %tid.x; mov.u32 %sum, 1;
      mad.wide.u32 %in, %id, 4, %in; mad.wide.u32 %out, %id, 4, %out;
      {0}
    trip:
      .pragma "nounroll";
      {1}
      add.u64 %in, %in, 32;
      {0}
      sub.u32 %n, %n, 1; setp.ne.u32 %more, %n, 0; @%more bra trip;
      st.global.u32 [%out], %sum;
      ret;
    }})",
                             load, use),
          .grid = {1, 1, 1},
          .n = 100};
}

TEST(PackedHalves, StayPackedInTheLoop) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  expect_loops_unspoiled(carries_halves(), "sm_80");
}

TEST(PackedHalves, ComeBackAsTheyWereSaved) {
  EXPECT_GT(compare_frozen_runs(carries_halves(), {.poll_instructions = 200}, 1, 4).saved, 0);
}

}  // namespace
}  // namespace hkc::test
