// Uses of the driver that are easy to get wrong: each is frozen rightly, or refused by name.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

// `machine` holds for the restarts too.
unsigned caught_in_flight(const std::string& name, const Environment& machine = {}) {
  for (const auto& [variable, value] : machine) setenv(variable.c_str(), value.c_str(), 1);
  const Census census = sweep(Scenario::of_case("launches", name, 1000), {}, 3);
  for (const auto& [variable, value] : machine) unsetenv(variable.c_str());
  return census.in_flight;
}

std::string answer_to_checkpoint(const std::string& name) {
  const Scenario scenario = Scenario::of_case("launches", name);
  Trial trial(scenario.argv(), {});
  trial.process().await_err("launched");
  std::string answer = trial.request();
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  return answer;
}

TEST(ArgumentsInOneBlock, AreReadWhereTheDriverHasThem) {
  for (const char* sm : {"80", "90"}) {
    SCOPED_TRACE(sm);
    EXPECT_GT(caught_in_flight("aligned_parameter", {{"SOFTGPU_SM", sm}}), 0);
  }
}

// The driver runs the program's cubin, so only the variants need its JIT.
TEST(PtxNewerThanTheDriver, StillGivesVariants) {
  EXPECT_GT(caught_in_flight("plain", {{"SOFTGPU_DRIVER_VERSION", "12080"}}), 0);
}

TEST(RefusedCall, ThatFailsChangesNothing) { EXPECT_GT(caught_in_flight("failed_export"), 0); }

TEST(ManagedPool, IsRefusedByName) {
  EXPECT_THAT(answer_to_checkpoint("managed_pool"), HasSubstr("refused: the program allocates from a pool"));
}

TEST(ManagedVariable, IsRefusedByNameWithoutBeingAskedFor) {
  EXPECT_THAT(answer_to_checkpoint("managed_variable"), HasSubstr("__managed__ variable, tally"));
}

TEST(Cupti, IsRefusedOnlyOnceItIsStarted) {
  std::string library;
  for (const char* folder : {"lib64", "lib", "extras/CUPTI/lib64"}) {
    const std::string path = toolkit(folder) + "/libcupti.so.13";
    if (std::filesystem::exists(path)) library = path;
  }
  if (library.empty()) GTEST_SKIP() << "the toolkit has no CUPTI";
  setenv("TEST_CUPTI", library.c_str(), 1);
  EXPECT_THAT(answer_to_checkpoint("cupti_loaded"), HasSubstr("checkpoint saved"));
  EXPECT_THAT(answer_to_checkpoint("cupti_started"), HasSubstr("refused: the program has started CUPTI"));
}

TEST(Free, DoesNotSpoilAnotherThreadsCapture) {
  const Scenario scenario = Scenario::of_case("launches", "free_beside_capture", 400);
  EXPECT_TRUE(as_undisturbed(scenario, Trial(scenario.argv(), {}).finish()));
}

}  // namespace
}  // namespace hkc::test
