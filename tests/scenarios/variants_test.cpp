// When variants are built, where they are kept, and what happens when there are none.
#include <gmock/gmock.h>

#include <filesystem>
#include <list>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class Cache : public testing::Test {
 protected:
  static constexpr const char* kHit = "came from the cache";

  std::vector<fs::path> entries() const { return {fs::directory_iterator(folder_ / "cache"), {}}; }

  // Runs the scenario to its end, and returns hkc's log.
  std::string run_logged() {
    const Outcome outcome = Trial(scenario_, env_ + Environment{{"HKC_LOG", "debug"}}, {}).finish();
    EXPECT_TRUE(as_undisturbed(scenario_, outcome));
    return outcome.err;
  }

  const Scenario scenario_ = Scenario::of_case("kernels", "dynamic_shared");
  const TempDir folder_;
  Environment env_ = {{"HKC_CACHE", folder_ / "cache"}};
};

TEST_F(Cache, ServesLaterRunsWithVariantsThatFreeze) {
  EXPECT_THAT(run_logged(), Not(HasSubstr(kHit)));
  EXPECT_THAT(run_logged(), HasSubstr(kHit));
  EXPECT_GT(sweep(scenario_, env_, 4).in_flight, 0);
  EXPECT_EQ(entries().size(), 1);
}

TEST_F(Cache, KeepsModesApart) {
  run_logged();
  EXPECT_EQ(sweep(scenario_, env_ + Environment{{"HKC_FREEZE", "cta"}}, 4).in_flight, 0);
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(Cache, IsFilledByManyProcessesAtOnce) {
  std::list<Trial> trials;
  while (trials.size() < 8) trials.emplace_back(scenario_.argv(), env_);
  for (Trial& trial : trials) EXPECT_TRUE(as_undisturbed(scenario_, trial.finish()));
  EXPECT_EQ(entries().size(), 1);
  EXPECT_THAT(run_logged(), HasSubstr(kHit));
}

TEST_F(Cache, ReplacesADamagedEntry) {
  run_logged();
  const std::string entry = entries().at(0);
  const std::string whole = read_file(entry).value();
  std::string altered = whole;
  altered[altered.size() / 2] ^= 1;
  for (const std::string& damaged : {altered, whole.substr(0, whole.size() / 2), std::string()}) {
    write_file(entry, damaged).value();
    EXPECT_THAT(run_logged(), Not(HasSubstr(kHit)));
    EXPECT_THAT(run_logged(), HasSubstr(kHit));
  }
}

TEST_F(Cache, IsDoneWithoutIfItCannotBeCreated) {
  write_file(folder_ / "cache", "a file is in the way").value();
  EXPECT_GT(sweep(scenario_, env_, 4).in_flight, 0);
}

TEST_F(Cache, GetsKernelsThatAreNeverLaunchedUnderEagerCompilation) {
  env_["HKC_COMPILE"] = "eager";
  EXPECT_THAT(run_logged(), HasSubstr("local_array"));
  EXPECT_GT(entries().size(), 1);
  EXPECT_GT(sweep(scenario_, env_, 4).in_flight, 0);
}

class FailingVariants : public testing::TestWithParam<const char*> {};

TEST_P(FailingVariants, LeaveTheOriginalToRun) {
  if (on_gpu()) GTEST_SKIP() << "only softgpu can be made to fail";
  EXPECT_EQ(sweep(Scenario::of_case("kernels", "dynamic_shared"), {{"SOFTGPU_FAIL", GetParam()}}, 4).part_way,
            0);
}

INSTANTIATE_TEST_SUITE_P(Calls, FailingVariants,
                         testing::Values("cuModuleLoadDataEx", "cuModuleGetFunction", "cuFuncGetParamInfo"),
                         name_of_parameter);

TEST(HeavyVariants, AreNotUsedAndStatusSaysSo) {
  if (on_gpu()) GTEST_SKIP() << "ptxas drops the memory that makes them heavy";
  const Environment heavy = {{"LD_PRELOAD", built("tests/libhkc_mutant.so")}, {"TEST_MUTATION", "heavy"}};
  const Census census = sweep(Scenario::of_case("kernels", "dynamic_shared"), heavy, 4);
  EXPECT_EQ(census.in_flight, 0);
  EXPECT_GT(census.unstarted, 0);

  Trial endless({built("programs/kernels"), "dynamic_shared", "trips=2000000000"}, heavy);
  endless.process().await_err("launched");
  EXPECT_THAT(run({{built("bin/hkc"), "status", std::to_string(endless.process().pid())}}).out,
              HasSubstr("bytes of local memory for the original's"));
}

TEST(KernelWithoutPtx, GetsOneWarningThatNamesTheFlag) {
  constexpr std::string_view kWarning = "hkc: warning: ";
  const Scenario scenario = Scenario::of_case("unfreezable", "unfreezable");
  Trial trial(scenario, {}, {0.05});
  // A held kernel becomes a long one just by waiting.
  trial.reach_moment();
  if (!on_gpu()) trial.process().await_err(kWarning);
  EXPECT_TRUE(trial.checkpoint().launches.empty());

  const Outcome outcome = trial.finish();
  EXPECT_TRUE(as_undisturbed(scenario, outcome));
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("warning: [^\n]*walk_without_ptx[^\n]*code=compute_[0-9]+"));
  EXPECT_EQ(outcome.err.find(kWarning), outcome.err.rfind(kWarning)) << outcome.err;
}

}  // namespace
}  // namespace hkc::test
