// The samples know nothing of hkc, nor of the harness: they end as soon as they are done.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

class Sample : public testing::TestWithParam<std::vector<std::string>> {};

TEST_P(Sample, IsCorrectAcrossACheckpointAndARestart) {
  if (on_gpu()) GTEST_SKIP() << "the benchmark runs the samples on a GPU";
  std::vector<std::string> argv = GetParam();
  argv.front() = "samples/" + argv.front();
  const Scenario scenario(argv);
  EXPECT_THAT(scenario.undisturbed().out, testing::HasSubstr(": correct, digest "));
  EXPECT_GT(sweep(scenario, {}, 4).checkpoints, 0);
}

using Words = std::vector<std::string>;

INSTANTIATE_TEST_SUITE_P(All, Sample,
                         testing::Values(Words{"aligned_types", "words=49152", "ctas=2"},
                                         Words{"binomial_options", "options=4", "levels=512"},
                                         Words{"black_scholes", "options=20000"},
                                         Words{"convolution", "n=96"}, Words{"heat", "n=48", "steps=30"},
                                         Words{"matrix_product", "n=32", "depth=8192"},
                                         Words{"mersenne_twister", "generators=256", "draws=1500"},
                                         Words{"monte_carlo", "ctas=8", "threads=32", "paths=400"},
                                         Words{"nbody", "bodies=384", "steps=3"}, Words{"scan", "n=65536"},
                                         Words{"walsh_transform", "bits=15"}),
                         [](const auto& info) { return info.param.front(); });

TEST(Inspect, ShowsFinishedInFlightAndUnstartedCtas) {
  const Scenario scenario = Scenario::of_case("kernels", "dynamic_shared");
  Trial trial(scenario, {{"SOFTGPU_RESIDENT", "2"}}, {0.3});
  const Outcome shown = run({{built("bin/hkc"), "inspect", "--json", trial.checkpoint().image}});
  const nlohmann::json launch = nlohmann::json::parse(shown.out).at("launches").at(0);
  EXPECT_EQ(launch.at("kernel"), "_Z14dynamic_sharedN8scenario3JobE");
  for (const char* state : {"finished", "in_flight", "unstarted"}) {
    EXPECT_GT(launch.at("ctas").at(state), 0) << state;
  }
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
}

TEST(Demo, Succeeds) {
  if (on_gpu()) GTEST_SKIP() << "the kit runs the demo by itself";
  const Outcome outcome = run({{source("scripts/demo.sh"), built("")}, {{"DEMO_DEVICE", "softgpu"}}});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, testing::HasSubstr("bit-identical"));
}

}  // namespace
}  // namespace hkc::test
