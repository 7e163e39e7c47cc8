// Kernels that nvcc compiled: how each is planned, and that it gives the same result however it is frozen.
#include <gtest/gtest.h>

#include <cmath>

#include "ptx-inject/parse/parser.h"
#include "tests/machine_code/assembler.h"
#include "tests/unit/passes/rig/compiled.h"

namespace hkc::test {
namespace {

using ptx::Freeze;

struct Case {
  const char* kernel;
  Freeze freeze;
  const char* reason;  // Part of it.
  bool tier_p = false;
};

constexpr Case kCases[] = {
    {"no_loop", Freeze::cta, "no loop"},
    {"short_loop", Freeze::cta, "only short loops"},
    {"counted", Freeze::inflight, "each of its long loops (tier T)"},
    {"grid_stride", Freeze::inflight, "each of its long loops (tier T)"},
    {"until_found", Freeze::inflight, "each of its long loops (tier T)"},
    {"nested", Freeze::inflight, "each of its long loops (tier T)"},
    {"tiled", Freeze::inflight, "each of its long loops (tier U)"},
    {"bound_in_memory", Freeze::inflight, "(tier U)"},
    {"way_in_memory", Freeze::inflight, "each of its long loops (tier U)"},
    {"diverges_after_barrier", Freeze::inflight, "each of its long loops (tier T)"},
    {"diverges_before_barrier", Freeze::inflight, "each of its long loops (tier U)"},
    {"diverges_before_shuffle", Freeze::inflight, "each of its long loops (tier U)"},
    {"diverges_in_rounds", Freeze::inflight, "each of its long loops (tier U)"},
    {"nest_before_reduction", Freeze::inflight, "each of its long loops (tier U)"},
    {"loops_then_returns", Freeze::cta, "before a barrier, which takes tier P"},
    {"loops_then_returns", Freeze::inflight, "each of its long loops (tier P)", true},
    {"shuffles", Freeze::inflight, "each of its long loops (tier T)"},
    {"specialised_warps", Freeze::cta, "different barriers"},
    {"specialised_warps", Freeze::inflight, "each of its long loops (tier P)", true},
    {"loops_in_callee", Freeze::inflight, "each of its long loops (tier T)"},
    {"recurses_on_block_id", Freeze::drain, "reads blockIdx or gridDim and cannot be inlined"},
    {"variables", Freeze::inflight, "each of its long loops (tier T)"},
    {"generic_pointers", Freeze::inflight, "each of its long loops (tier U)"},
    {"stores_address", Freeze::cta, "stores a shared or local address"},
    {"copies_ahead", Freeze::inflight, "each of its long loops (tier U)"},
    {"tensor_cores", Freeze::inflight, "each of its long loops (tier U)"},
    {"retries_swap", Freeze::inflight, "each of its long loops (tier T)"},
    {"spin_lock", Freeze::drain, "may wait for another CTA"},
    {"waits_on_plain_load", Freeze::drain, "may wait for another CTA"},
    {"waits_through_shared_memory", Freeze::drain, "may wait for another CTA"},
    {"tensor_cores_in_turn", Freeze::drain, "may wait for another CTA"},
    {"tensor_cores_in_turn", Freeze::inflight, "each of its long loops (tier U), though", true},
    {"carries_product", Freeze::cta, "fused multiply-add"},
};

class Compiled : public testing::TestWithParam<Case> {
 protected:
  Trial freeze(Build build) const {
    const ptx::RewriteOptions options{.tier_p = GetParam().tier_p, .poll_instructions = 100};
    const bool is_debug = build == Build::debug;
    return compare_frozen_runs(compiled(GetParam().kernel, is_debug ? 24 : 150, build), options, 1,
                               is_debug ? 4 : 12);
  }
};

TEST_P(Compiled, FreezesAsPlanned) {
  const Trial trial = freeze(Build::optimised);
  EXPECT_EQ(trial.plan.freeze, GetParam().freeze);
  EXPECT_NE(trial.plan.reason.find(GetParam().reason), std::string::npos) << trial.plan.reason;
  EXPECT_EQ(trial.saved > 0, GetParam().freeze == Freeze::inflight);
  EXPECT_EQ(trial.declined > 0, GetParam().freeze != Freeze::drain);
}

// Nothing is fused or unrolled there, so a debug build may freeze better. It does worse where it passes a
// mask, a barrier's number, an alignment, a fragment's address or a swap's result through the stack.
TEST_P(Compiled, FreezesAsWellInADebugBuild) {
  const Trial trial = freeze(Build::debug);
  const std::string_view kernel = GetParam().kernel;
  if (kernel == "diverges_before_shuffle" || kernel.starts_with("tensor_cores") || kernel == "retries_swap" ||
      kernel == "way_in_memory" || kernel == "specialised_warps" || kernel == "copies_ahead")
    return;
  EXPECT_LE(trial.plan.freeze, GetParam().freeze) << trial.plan.reason;
  EXPECT_EQ(trial.plan.freeze == Freeze::drain, GetParam().freeze == Freeze::drain);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Compiled, testing::ValuesIn(kCases), [](const auto& info) {
  return std::string(info.param.kernel) + (info.param.tier_p ? "_tier_p" : "");
});

TEST(Ways, ThatAreRuledOutAreNotUsed) {
  struct Ruling {
    const char* kernel;
    ptx::RewriteOptions options;
    Freeze freeze;
    const char* reason;
  };
  const Ruling rulings[] = {
      {"counted", {.tier_t = false}, Freeze::inflight, "(tier U)"},
      {"counted", {.tier_t = false, .tier_u = false}, Freeze::cta, "hkc doctor found"},
      {"until_found", {.tier_t = false}, Freeze::inflight, "(tier U)"},
      {"loops_then_returns", {.tier_t = false, .tier_p = true}, Freeze::cta, "hkc doctor found"},
      {"loops_then_returns", {.tier_t = false}, Freeze::cta, "takes tier P"},
      {"tiled", {.tier_u = false}, Freeze::cta, "hkc doctor found"},
      {"tiled", {.tier_u = false, .tier_p = true}, Freeze::inflight, "(tier P)"},
      {"tiled", {.tier_t = false, .gathering = false}, Freeze::inflight, "(tier U)"},
      {"diverges_before_barrier", {.gathering = false}, Freeze::cta, "hkc doctor found"},
      {"diverges_before_barrier", {.tier_t = false, .tier_u = false}, Freeze::inflight, "(tier U)"},
  };
  for (auto [kernel, options, freeze, reason] : rulings) {
    SCOPED_TRACE(kernel);
    options.poll_instructions = 100;
    const Trial trial = compare_frozen_runs(compiled(kernel, 150), options, 1, 4);
    EXPECT_EQ(trial.plan.freeze, freeze);
    EXPECT_NE(trial.plan.reason.find(reason), std::string::npos) << trial.plan.reason;
    EXPECT_EQ(trial.saved > 0, freeze == Freeze::inflight);
  }
}

TEST(Variants, Assemble) {
  const auto variants_of = [](Build build) {
    const ptx::Module module = ptx::parse(compiled("", 0, build).ptx).value();
    ptx::ModuleRewriter rewriter(module, {.tier_p = true});
    std::string text = rewriter.header();
    for (const ptx::Function& function : module.functions)
      if (function.is_kernel) text += rewriter.variants_of(function.name);
    return text;
  };
  EXPECT_TRUE(assemble(variants_of(Build::optimised), "sm_120").contains("tiled_hkc_resume"));
  EXPECT_TRUE(assemble(variants_of(Build::debug), "sm_80").contains("tiled_hkc_resume"));
}

TEST(Variants, SeeWhatTheAppWroteToItsVariables) {
  std::vector<Memory> results;
  for (const bool is_rewritten : {false, true}) {
    Rig rig(compiled("variables", 10), {});
    rig.word_of("salts") = 77;
    rig.word_of("keys") = 99;
    is_rewritten ? rig.finish() : rig.run_original();
    EXPECT_NE(rig.word_of("total"), 5);
    EXPECT_EQ(rig.variants().globals, (std::vector<std::string>{"salts", "total"}));
    results.push_back(rig.memory());
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST(Stop, BeforeALaunchLeavesEveryCtaUnstarted) {
  Rig rig(compiled("counted", 100), {});
  const Memory before = rig.memory();
  EXPECT_EQ(rig.freeze({}).declined, 3);
  EXPECT_EQ(rig.memory(), before);
}

TEST(Stop, LetsADrainingKernelFinishAndSkipsTheNext) {
  Rig rig(compiled("spin_lock", 7), {});
  const Tally tally = rig.freeze({});
  EXPECT_EQ(tally.saved + tally.declined, 0);
  EXPECT_EQ(rig.memory()[1], 3 * 7);
  EXPECT_TRUE(rig.follower_is_skipped());
}

TEST(Stop, WithoutRoomLetsRunningCtasFinish) {
  Job job = compiled("tiled", 2000);
  job.grid.x = 1;
  Rig rig(job, {});
  EXPECT_EQ(rig.freeze({.after = 10'000, .slots = 0}).saved, 0);
  EXPECT_FALSE(rig.has_work_left());
}

// Its threads could not get back into their loop.
TEST(Stop, WithoutRoomForAllLetsADivergentLoopRunOn) {
  Rig rig(compiled("diverges_before_barrier", 20'000), {});
  EXPECT_EQ(rig.freeze({.after = 100'000, .slots = 2}).saved, 0);
}

TEST(Stop, ReachesALongCtaThroughTheMailbox) {
  Rig rig(compiled("counted", 1'000'000'000), {});
  EXPECT_GT(rig.freeze({.after = 10'000, .mailbox_only = true}).saved, 0);
}

TEST(Stop, ReachesManyShortCtasThroughTheMailbox) {
  Job job = compiled("no_loop", 1);
  job.grid = {1, 1, 30'000};
  EXPECT_GT(Rig(job, {}).freeze({.mailbox_only = true}).declined, 15'000);
}

constexpr const char* kLooping[] = {
    "diverges_before_barrier", "counted",  "grid_stride",     "until_found",      "nested",      "tiled",
    "bound_in_memory",         "shuffles", "loops_in_callee", "generic_pointers", "copies_ahead"};

TEST(Cost, OfAFreezeIsBoundedHoweverLongTheKernel) {
  for (const char* kernel : kLooping) {
    Job job = compiled(kernel, 1'000'000'000);
    job.grid.x = 1;
    Rig rig(job, {});
    for (const uint64_t after : {5'000, 300'000, 1'100'000}) {
      const Tally tally = rig.freeze({.after = after});
      EXPECT_EQ(tally.saved, 1) << kernel;
      EXPECT_LE(tally.latency, 50'000 * job.block.x) << kernel;
    }
  }
}

TEST(Cost, OfPollingIsSmall) {
  double logarithms = 0;
  for (const char* kernel : kLooping) {
    Rig rig(compiled(kernel, kernel == std::string("nested") ? 600 : 3000), {});
    const auto original = static_cast<double>(rig.run_original().instructions);
    const double ratio = static_cast<double>(rig.finish().instructions) / original;
    std::printf("%s: %.2f%% more instructions\n", kernel, 100 * (ratio - 1));
    EXPECT_LE(ratio, 1.05) << kernel;
    logarithms += std::log(ratio);
  }
  EXPECT_LE(std::exp(logarithms / std::size(kLooping)), 1.02);
}

TEST(Cost, OfTheGatesIsSmall) {
  Job job = compiled("no_loop", 1);
  job.grid.y = 1000;
  Rig rig(job, {});
  const uint64_t original = rig.run_original().instructions;
  EXPECT_LE(rig.finish().instructions - original, 8 * job.grid.x * job.grid.y * job.block.x);
}

}  // namespace
}  // namespace hkc::test
