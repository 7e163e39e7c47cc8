// `make random-changes` sets TEST_TRIALS. TEST_SEED is the first seed, and TEST_STEPS leaves changes out.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/history/trial.h"

namespace hkc::test {
namespace {

uint64_t number_in(const char* variable, uint64_t fallback) {
  const char* text = getenv(variable);
  return text != nullptr ? std::stoull(text) : fallback;
}

// Leaves out every change without which the trial still fails.
std::string shrink(uint64_t seed, uint64_t steps, std::string fault) {
  Counts ignored;
  for (uint64_t bit = 1ULL << 63; bit != 0; bit >>= 1) {
    if ((steps & bit) == 0) continue;
    std::string smaller = Trial(seed, steps & ~bit, ignored).run();
    if (smaller.empty()) continue;
    steps &= ~bit;
    fault = std::move(smaller);
  }
  return fmt::format("TEST_SEED={} TEST_STEPS={} TEST_TRIALS=1 repeats this:\n{}", seed, steps, fault);
}

TEST(RandomChanges, EndWithTheUndisturbedTree) {
  const uint64_t first = number_in("TEST_SEED", 1);
  const uint64_t trials = number_in("TEST_TRIALS", 100);
  const uint64_t steps = number_in("TEST_STEPS", UINT64_MAX);
  signal(SIGPIPE, SIG_IGN);
  Counts counts;
  for (uint64_t seed = first; seed < first + trials; ++seed) {
    const std::string fault = Trial(seed, steps, counts).run();
    if (fault.empty()) continue;
    ADD_FAILURE() << (trials == 1
                          ? shrink(seed, steps, fault)
                          : fmt::format("TEST_SEED={} TEST_TRIALS=1 narrows this down:\n{}", seed, fault));
  }
  EXPECT_LE(counts.refused, 2 + trials / 20);
  std::printf(
      "%lu trials, %u of them refused by name: %u checkpoints; %u kills, %u of them soon after a restart "
      "began and %u inside an undo; "
      "%u restarts from an older image, and %u with none\n",
      trials, counts.refused, counts.checkpoints, counts.kills, counts.kills_in_restart, counts.kills_in_undo,
      counts.older_images, counts.fresh_starts);
}

}  // namespace
}  // namespace hkc::test
