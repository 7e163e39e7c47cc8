// Which images a job leaves behind, and hkc clean.
#include <sys/inotify.h>
#include <unistd.h>

#include <filesystem>

#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Cleaning : public StepsTest {
 protected:
  Outcome start(const Words& flags, const Words& commands) const {
    return run(steps(hkc_run(flags), commands));
  }
  Command tool(const std::string& name, Words words) const {
    Command command = steps({}, {});
    words.insert(words.begin(), built("bin/" + name));
    command.argv = words;
    return command;
  }
  Outcome clean(Words words = {}) const {
    words.insert(words.begin(), "clean");
    return run(tool("hkc", words));
  }
  size_t images_on_node() const {
    return std::ranges::count_if(fs::recursive_directory_iterator(folder_ / "node"),
                                 [](const auto& entry) { return entry.path().extension() == ".hkc"; });
  }
  static Words local(const std::string& flag) { return {flag, "--levels=local", "--local-dir=node"}; }
};

TEST_F(Cleaning, OnlyAFinishClearsTheNode) {
  start(local("--job=other"), {"checkpoint", "exit=3"});
  for (const char* flag : {"--resume", "--supervise", "--job=plain"}) {
    EXPECT_EQ(start(local(flag), {"output=out", "checkpoint", "checkpoint"}).status, 0);
    EXPECT_EQ(images_on_node(), 1U) << flag;
    EXPECT_THAT(saved(".newest"), SizeIs(1));
    EXPECT_THAT(saved(".history"), SizeIs(1));
  }
  start(local("--resume=no"), {"checkpoint"});
  EXPECT_EQ(images_on_node(), 2U);
  clean();
  EXPECT_EQ(images_on_node(), 1U);
}

// The job's output ends only with its flush, which is slow for as long as the program runs.
TEST_F(Cleaning, AFlushThatIsDueComesFirst) {
  for (const char* flag : {"--resume", "--job=plain"})
    start({flag, "--levels=local:1,shared:1", "--local-dir=node", "--flush-rate=1K", "--keep=1"},
          {"checkpoint", "checkpoint"});
  EXPECT_THAT(saved(".hkc"), ElementsAre(EndsWith("2.hkc"), EndsWith("2.hkc")));
  EXPECT_EQ(images_on_node(), 0U);
}

TEST_F(Cleaning, AnOlderRunDoesNotTakeThePlaceOfOneThatWasCleared) {
  const Words commands{"checkpoint", "die-once=died"};
  start({}, commands);
  EXPECT_EQ(start({}, commands).status, 0);
  clean();
  EXPECT_THAT(saved(".hkc"), SizeIs(1));
  EXPECT_THAT(start({"--resume"}, commands).out, HasSubstr("checkpoint: 0"));
}

TEST_F(Cleaning, CleanTakesFinishedJobsAndNoResults) {
  start({"--resume", "--job=unfinished"}, {"checkpoint", "crash"});
  const Words unfinished = saved(".hkc");
  start({"--supervise", "--job=done"},
        {"append=log", "checkpoint", "append=log", "die-once=died", "checkpoint"});
  for (const std::string& image : saved(".hkc")) write_file(image + ".tail-out", "cut off").value();
  ASSERT_THAT(saved(".undone"), SizeIs(1));
  clean({"--job=unfinished"});
  EXPECT_EQ(std::ranges::count(clean({"--dry-run"}).out, '\n'), 2);
  EXPECT_THAT(saved(".hkc"), SizeIs(3));
  EXPECT_EQ(clean().status, 0);
  EXPECT_EQ(saved(".hkc"), unfinished);
  EXPECT_THAT(saved(".history"), SizeIs(1));
  EXPECT_THAT(saved(".tail-out"), SizeIs(3));
  EXPECT_FALSE(fs::is_empty(saved(".undone").at(0)));
  EXPECT_EQ(start({"--resume", "--job=unfinished"}, {"checkpoint", "crash"}).out, "checkpoint: 1\n");
}

TEST_F(Cleaning, TheUsersCopyStaysWithAllThatItNeeds) {
  start({"--incremental=5"}, {"append=log", "checkpoint", "checkpoint", "append=log", "checkpoint"});
  const Words images = saved(".hkc");
  const std::string copy = folder_ / "hkc-images/best-7-000002.hkc";
  fs::copy(images.at(1), copy);
  clean();
  EXPECT_THAT(saved(".hkc"), ElementsAre(copy, images[0]));
  EXPECT_EQ(run(tool("hkc-restart", {copy})).status, 0);
  EXPECT_EQ(read_file(folder_ / "log").value(), "1\n2\n");
}

TEST_F(Cleaning, AFinishedRunThatWasRestartedByHandStays) {
  child_.emplace(steps(hkc_run({}), {}));
  ask("checkpoint");
  child_->close_input();
  ASSERT_EQ(child_->wait().status, 0);
  child_.emplace(tool("hkc-restart", {"hkc-images"}));
  ask("step");
  clean();
  EXPECT_THAT(saved(".hkc"), SizeIs(1));
  ask("checkpoint");
  child_->write_input("crash\n");
  child_->wait();
  clean();
  EXPECT_THAT(saved(".hkc"), SizeIs(2));
}

TEST_F(Cleaning, ACopyAndItsOriginalEachKeepTheirOwnImages) {
  child_.emplace(steps(hkc_run({"--keep=1"}), {}));
  ask("checkpoint");
  const std::string first = folder_ / "hkc-images/first.hkc";
  fs::copy(saved(".hkc").at(0), first);
  ask("checkpoint");
  Child copy(tool("hkc-restart", {first}));
  copy.write_input("checkpoint\ncheckpoint\nstep\n");
  copy.await_out("step: ");
  EXPECT_THAT(saved(".hkc"), ElementsAre(first, EndsWith("2.hkc"), EndsWith("4.hkc")));
  ASSERT_EQ(ask("checkpoint"), "0") << (child_->close_input(), child_->wait().err);
  EXPECT_THAT(saved(".hkc"), ElementsAre(first, EndsWith("4.hkc"), EndsWith("5.hkc")));
  copy.close_input();
  ASSERT_EQ(copy.wait().status, 0);
  child_->write_input("crash\n");
  child_->wait();
  clean();
  EXPECT_THAT(saved(".hkc"), ElementsAre(first, EndsWith("5.hkc")));
}

TEST_F(Cleaning, ARunLastsAcrossExec) {
  const Words commands{"checkpoint", "exec", "checkpoint", "exec", "checkpoint", "exec", "step"};
  EXPECT_EQ(start({"--keep=2"}, commands).status, 0);
  EXPECT_THAT(saved(".hkc"), ElementsAre(EndsWith("2.hkc"), EndsWith("3.hkc")));
  clean();
  EXPECT_THAT(saved(".hkc"), IsEmpty());
}

TEST_F(Cleaning, ANewJobOpensAnotherJobsImageOnce) {
  start({}, {"checkpoint", "crash"});
  const Fd watch(inotify_init1(IN_NONBLOCK));
  // Two opens in a row would make one event, without the close between them.
  ASSERT_GE(inotify_add_watch(watch.get(), saved(".hkc").at(0).c_str(), IN_OPEN | IN_CLOSE), 0);
  EXPECT_EQ(start({"--resume"}, {"step"}).status, 0);
  std::array<char, 100 * sizeof(inotify_event)> events{};
  EXPECT_EQ(read(watch.get(), events.data(), events.size()), static_cast<ssize_t>(2 * sizeof(inotify_event)));
}

}  // namespace
}  // namespace hkc::test
