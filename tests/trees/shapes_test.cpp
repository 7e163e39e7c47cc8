// Each shape goes on after a checkpoint, and after two restarts in a row, on each kind of machine.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <tuple>

#include "src/control/client.h"
#include "src/sys/proc.h"
#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

testing::AssertionResult is_right(const Outcome& outcome) {
  if (outcome.status == 0 && outcome.out.ends_with("right\n") &&
      outcome.out.find("wrong") == std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << outcome.status << "\n" << outcome.out << outcome.err;
}

class Shapes : public JobTest, public testing::WithParamInterface<std::tuple<const char*, Words>> {};

TEST_P(Shapes, Hold) {
  machine_ = std::get<1>(GetParam());
  if (hkc({"--version"}).status == 77) GTEST_SKIP() << "no such machine can be had here";
  start(shape(std::get<0>(GetParam())));
  child_->await_out("ready");
  const std::string first = checkpoint();
  ASSERT_TRUE(is_right(finish()));
  restart(first);
  restart(checkpoint_and_exit());
  checkpoint();
  EXPECT_TRUE(is_right(finish()));
}

std::string name_of_shape(const testing::TestParamInfo<Shapes::ParamType>& info) {
  std::string name = std::get<0>(info.param);
  for (const std::string& kind : std::get<1>(info.param)) name += "_" + kind;
  return name;
}

INSTANTIATE_TEST_SUITE_P(Trees, Shapes,
                         testing::Combine(testing::Values("zombies", "stopped", "stopped_at_birth",
                                                          "sessions", "orphans", "subreaper", "parents_death",
                                                          "threads", "churn", "offsets", "channels", "memory",
                                                          "locks", "events", "rseq_areas", "small_settings",
                                                          "helper_threads", "nameless"),
                                          testing::Values(Words{}, Words{"ordinary_user"})),
                         name_of_shape);

INSTANTIATE_TEST_SUITE_P(Kinds, Shapes,
                         testing::Combine(testing::Values("inotify", "inotify_in_child", "inotify_stream",
                                                          "own_pidfd", "owners", "own_thread", "monitor",
                                                          "peer_credentials", "system_v", "system_v_family"),
                                          testing::Values(Words{}, Words{"ordinary_user"},
                                                          Words{"ordinary_user", "no_namespaces"})),
                         name_of_shape);

using Trees = JobTest;

TEST_F(Trees, NoChildKeepsADescriptorOfACheckpoint) {
  start(shape("relay"), {{"HKC_PATIENCE", "0"}, {"HKC_KEEP", "1"}});
  child_->await_out("ready");
  for (int round = 0; round < 10; ++round) checkpoint();
  restart(checkpoint_and_exit());
  EXPECT_TRUE(is_right(finish()));
}

TEST_F(Trees, PagesSharedByForkAreSavedOnceAndSharedAgain) {
  constexpr uint64_t kMiB = 1 << 20;
  start(shape("forked_pages"));
  child_->await_out("ready");
  const std::string image = checkpoint_and_exit();
  EXPECT_LT(std::filesystem::file_size(image), 40 * kMiB);
  restart(image);
  const std::multimap<pid_t, pid_t> children = control::family_tree();
  pid_t lowest = child_->pid();
  while (children.contains(lowest)) lowest = children.find(lowest)->second;
  const std::string sums = read_file(fmt::format("/proc/{}/smaps_rollup", lowest)).value();
  EXPECT_GT(1024 * sys::number_after(sums, "\nShared_Dirty:"), 15 * kMiB);
  EXPECT_TRUE(is_right(finish()));
}

TEST_F(Trees, ADeltaCoversAllProcesses) {
  start(shape("forked_pages"), {{"HKC_INCREMENTAL", "2"}});
  child_->await_out("ready");
  const std::string full = checkpoint();
  const std::string delta = checkpoint_and_exit();
  EXPECT_LT(std::filesystem::file_size(delta), std::filesystem::file_size(full) / 4);
  restart(delta);
  EXPECT_TRUE(is_right(finish()));
}

TEST_F(Trees, StatusAndInspectDrawThem) {
  start(shape("zombies"));
  child_->await_out("ready");
  const std::string image = checkpoint();
  for (const Outcome& shown : {hkc({"status", pid()}), hkc({"inspect", image})}) {
    EXPECT_THAT(shown.out, testing::ContainsRegex("processes +5\n"));
    EXPECT_THAT(shown.out, testing::ContainsRegex("\\|- [0-9]+ tree_shapes \\(ended\\)\n"));
    EXPECT_THAT(shown.out, testing::ContainsRegex("   `- [0-9]+ tree_shapes \\(ended\\)\n"));
  }
  const auto processes = nlohmann::json::parse(hkc({"inspect", "--json", image}).out)["processes"];
  ASSERT_EQ(processes.size(), 5U);
  EXPECT_EQ(processes[4]["parent"], processes[3]["pid"]);
}

TEST_F(Trees, ARestartThatFailsInOneProcessRunsNoneAndKeepsTheFiles) {
  start(shape("offsets"));
  child_->await_out("ready");
  const std::string image = checkpoint();
  ASSERT_TRUE(is_right(finish()));
  const Outcome failed = run({{built("bin/hkc-restart"), image}, {{"HKC_FAULT", "restart-member:error"}}});
  EXPECT_EQ(failed.status, 125);
  EXPECT_THAT(failed.err, HasSubstr("(tree_shapes)"));
  EXPECT_EQ(failed.out, "");
  EXPECT_EQ(contents("together"), "one two three");
  restart(image);
  EXPECT_TRUE(is_right(finish()));
}

}  // namespace
}  // namespace hkc::test
