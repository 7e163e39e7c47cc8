// Every CTA and every loop trip runs exactly once, wherever a freeze falls, and each mode catches what it
// promises.
#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

struct Case {
  std::string name;
  bool single_cta = false;
  Environment env;
};

void PrintTo(const Case& one, std::ostream* out) { *out << one.name; }

class ExactlyOnce : public testing::TestWithParam<Case> {
 protected:
  static Census freeze(const std::string& mode, unsigned points) {
    const Scenario scenario = Scenario::of_case("kernels", GetParam().name);
    return sweep(scenario, GetParam().env + Environment{{"HKC_FREEZE", mode}}, points);
  }
};

TEST_P(ExactlyOnce, InFlight) {
  const Census census = freeze("inflight", 50);
  EXPECT_GT(census.in_flight, census.checkpoints / 4);
  // The few timed points on a GPU may all fall in a kernel's first or last wave.
  if (!GetParam().single_cta && census.checkpoints >= 20) {
    EXPECT_GT(census.all_three, 0);
  }
}

TEST_P(ExactlyOnce, AtCtaBoundaries) {
  const Census census = freeze("cta", 50);
  EXPECT_EQ(census.in_flight, 0);
  EXPECT_EQ(census.finished_and_unstarted > 0, !GetParam().single_cta);
}

TEST_P(ExactlyOnce, Drained) {
  const Census census = freeze("drain", 50);
  EXPECT_EQ(census.in_flight, 0);
  EXPECT_EQ(census.unstarted, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, ExactlyOnce,
                         testing::Values(Case{"single_cta", true}, Case{"early_return"}, Case{"local_array"},
                                         Case{"dynamic_shared"}, Case{"grid_3d"}, Case{"variables"},
                                         Case{"free_behind"}, Case{"dependent"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace hkc::test
