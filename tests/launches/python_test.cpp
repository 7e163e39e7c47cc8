// Python's GPU compilers as they ship. `make test-python` installs them, and names the Python in TEST_PYTHON.
#include <gmock/gmock.h>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

class Python : public testing::Test {
 protected:
  void SetUp() override {
    if (getenv("TEST_PYTHON") == nullptr) GTEST_SKIP() << "make test-python runs this";
  }

  static std::vector<std::string> python(const std::string& script, const std::string& argument) {
    return {getenv("TEST_PYTHON"), "-B", source(script), argument};
  }

  static void expect_frozen_in_flight(const Scenario& scenario, const Environment& env) {
    EXPECT_THAT(scenario.undisturbed().out, testing::HasSubstr(": correct, digest "));
    const Census census = sweep(scenario, env, 3);
    std::cout << fmt::format("{} of {} checkpoints caught CTAs in flight\n", census.in_flight,
                             census.checkpoints);
    EXPECT_GT(census.in_flight, 0);
  }

  const TempDir folder_;
  const Environment kept_ = {{"HKC_CACHE", folder_ / "hkc"}};
};

// softgpu needs the PTX too, so the run without hkc comes second.
TEST_F(Python, NumbaResumesInFlight) {
  const std::vector<std::string> argv = python("samples/spring_chain.py", "--steps=20000");
  const Outcome first = Trial(argv, kept_).finish();
  const Scenario scenario(argv, kept_);
  EXPECT_TRUE(as_undisturbed(scenario, first));
  expect_frozen_in_flight(scenario, kept_);
}

class Triton : public Python, public testing::WithParamInterface<const char*> {};

TEST_P(Triton, ResumesInFlight) {
  const std::vector<std::string> argv = python("tests/launches/python/triton_layers.py", GetParam());
  const Environment filled_without_hkc = {{"TRITON_CACHE_DIR", folder_ / "plain"}};
  const Scenario scenario(argv, kept_ + filled_without_hkc);
  expect_frozen_in_flight(scenario, kept_ + filled_without_hkc);

  // Only hkc's watching of ptxas gives the PTX of these cubins.
  const Environment bare = {{"TRITON_CACHE_DIR", folder_ / "bare"}, {"TRITON_DISABLE_LINE_INFO", "1"}};
  expect_frozen_in_flight(scenario, kept_ + bare);
}

INSTANTIATE_TEST_SUITE_P(Python, Triton, testing::Values("matmul", "attention", "softmax"),
                         name_of_parameter);

}  // namespace
}  // namespace hkc::test
