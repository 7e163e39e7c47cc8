// Under HKC_SUSPEND_AT_EXIT no process ends with a context that the driver has restored.
#include <csignal>
#include <filesystem>

#include "tests/scenarios/harness/trial.h"

namespace hkc::test {
namespace {

class SuspendAtExit : public testing::Test {
 protected:
  void SetUp() override {
    if (on_gpu()) GTEST_SKIP() << "only softgpu tells how a process ended";
  }

  // How many processes ended with a restored context, of one that ran on from a checkpoint and its restart.
  long left_restored(const std::vector<std::string>& argv, const char* setting) {
    const Scenario scenario(argv);
    const TempDir marks;
    Trial trial(scenario, {{"HKC_SUSPEND_AT_EXIT", setting}, {"SOFTGPU_RESTORED_DIR", marks.path()}}, {0.5});
    const std::string image = trial.checkpoint().image;
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish())) << "continued";
    trial.restart(image);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish())) << "restarted";
    return std::distance(std::filesystem::directory_iterator(marks.path()), {});
  }
};

// The sample ends by itself, perhaps while its image is still being written.
TEST_F(SuspendAtExit, LeavesNoRestoredContextAndLosesNoOutput) {
  const std::vector<std::string> sample{"samples/monte_carlo", "ctas=8", "threads=32", "paths=400"};
  EXPECT_EQ(left_restored(sample, "0"), 2);
  EXPECT_EQ(left_restored(sample, "1"), 0);
}

TEST_F(SuspendAtExit, StaysIfTheDriverRefuses) {
  const Scenario scenario = Scenario::of_case("kernels", "dynamic_shared");
  Trial trial(scenario, {{"HKC_SUSPEND_AT_EXIT", "1"}, {"SOFTGPU_FAIL", "cuCheckpointProcessLock:2"}}, {0.5});
  trial.checkpoint();
  trial.process().close_input();
  trial.process().await_err("can't be suspended");
  trial.process().signal(SIGTERM);
  EXPECT_EQ(trial.finish().status, 128 + SIGTERM);
}

}  // namespace
}  // namespace hkc::test
