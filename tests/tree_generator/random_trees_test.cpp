// `make random-trees` sets TEST_TRIALS. TEST_SEED is the first seed.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/tree_generator/trial.h"

namespace hkc::test {
namespace {

uint64_t number_in(const char* variable, uint64_t fallback) {
  const char* text = getenv(variable);
  return text != nullptr ? std::stoull(text) : fallback;
}

TEST(RandomTrees, EndAsTheirUndisturbedRuns) {
  if (access("/proc/thread-self/children", R_OK) != 0) GTEST_SKIP() << "this kernel lists no children";
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const uint64_t first = number_in("TEST_SEED", 1);
  const uint64_t trials = number_in("TEST_TRIALS", 50);
  Counts counts;
  for (uint64_t seed = first; seed < first + trials; ++seed) {
    const std::string fault = Trial(seed, counts).run();
    if (!fault.empty())
      ADD_FAILURE() << fmt::format("TEST_SEED={} TEST_TRIALS=1 repeats this:\n{}", seed, fault);
  }
  EXPECT_LE(counts.refusals, 1 + trials / 100);
  std::printf("%lu trials: %u checkpoints, %u refusals by name, %u restarts\n", trials, counts.checkpoints,
              counts.refusals, counts.restarts);
}

}  // namespace
}  // namespace hkc::test
