#include <gtest/gtest.h>

#include <iostream>
#include <map>

#include "ptx-inject/parse/parser.h"
#include "tests/machine_code/assembler.h"
#include "tests/unit/passes/rig/random_kernel.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test {
namespace {

void compare_with_each_tier(const Job& job, uint64_t seed, std::map<std::string, uint64_t>& saved_by_tier) {
  for (const bool tier_p : {false, true}) {
    // Now and then a way of stopping is ruled out.
    const ptx::RewriteOptions options{.tier_t = seed % 11 != 0,
                                      .tier_u = seed % 13 != 0,
                                      .gathering = seed % 17 != 0,
                                      .tier_p = tier_p,
                                      .poll_instructions = 10U << (seed % 6)};
    const Result<Trial> trial = attempt([&] { return compare_frozen_runs(job, options, seed, 2); });
    ASSERT_TRUE(trial) << "seed " << seed << ", tier P " << tier_p << ": " << trial.error().message();
    const size_t tier = trial->plan.reason.find("tier ");
    if (trial->plan.freeze == ptx::Freeze::inflight)
      saved_by_tier[trial->plan.reason.substr(tier, 6)] += trial->saved;
  }
}

// TEST_KERNELS says how many kernels, and TEST_FIRST_KERNEL from which seed. A run of one prints its PTX.
TEST(RandomKernels, GiveTheSameResultFrozenAndResumed) {
  const uint64_t first = setting("TEST_FIRST_KERNEL", 0);
  const uint64_t count = setting("TEST_KERNELS", 120);
  std::map<std::string, uint64_t> saved_by_tier;
  for (uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
    const Job job = random_kernel(seed);
    if (seed != first && (seed - first) % 500 == 0) std::cerr << seed - first << " kernels are right\n";
    if (count == 1) std::fputs(job.ptx.c_str(), stdout);
    compare_with_each_tier(job, seed, saved_by_tier);
  }
  for (const auto& [tier, saved] : saved_by_tier) std::printf("%s: %lu CTAs saved\n", tier.c_str(), saved);
  for (const char* tier : {"tier U", "tier T", "tier P"}) EXPECT_GE(saved_by_tier[tier], count / 10) << tier;
}

// After a gathering within a loop, this kernel's lanes come to a warp's countdown some trips apart.
TEST(RandomKernels, MayHaveLanesThatDriftApartInAUniformLoop) {
  std::map<std::string, uint64_t> saved_by_tier;
  compare_with_each_tier(random_kernel(2974), 2974, saved_by_tier);
  EXPECT_GT(saved_by_tier["tier U"], 0U);
}

// A resumed launch often has room for fewer CTAs than were saved.
TEST(RandomKernels, GiveTheSameResultIfTheirThreadsWaitForEachOther) {
  const uint64_t first = setting("TEST_FIRST_KERNEL", 0);
  const uint64_t count = setting("TEST_KERNELS", 120) / 2;
  Trial all;
  uint64_t in_flight = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const ptx::RewriteOptions options{.tier_p = true, .poll_instructions = 10U << (seed % 6)};
    const Job job = random_kernel(seed, Waits::yes);
    if (count == 1) std::fputs(job.ptx.c_str(), stdout);
    ASSERT_EQ(ptx::plan_kernel(ptx::parse(job.ptx).value(), "k", {})->freeze, ptx::Freeze::drain)
        << "seed " << seed;
    const Result<Trial> trial = attempt([&] { return compare_frozen_runs(job, options, seed, 2); });
    ASSERT_TRUE(trial) << "seed " << seed << ": " << trial.error().message();
    ASSERT_NE(trial->plan.freeze, ptx::Freeze::cta) << "seed " << seed;
    in_flight += trial->plan.waits;
    all.saved += trial->saved;
    all.turns += trial->turns;
  }
  std::printf("%lu of %lu in flight: %u CTAs saved, %u turns\n", in_flight, count, all.saved, all.turns);
  EXPECT_GE(in_flight, count / 2);
  EXPECT_GE(all.turns, count / 20);
}

TEST(RandomKernels, HaveVariantsThatAssemble) {
  constexpr const char* kTargets[] = {"sm_75", "sm_80", "sm_90", "sm_120"};
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const ptx::Module module =
        ptx::parse(random_kernel(seed, seed % 3 == 2 ? Waits::yes : Waits::no).ptx).value();
    const ptx::Variants variants =
        ptx::rewrite_kernel(module, "k", {.tier_p = true, .poll_instructions = 50}).value();
    EXPECT_TRUE(assemble(variants.ptx, kTargets[seed % 4]).contains(variants.run)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hkc::test
