// What hkc run --resume and --supervise do about the job's files, and what becomes of their history.
#include <csignal>
#include <filesystem>
#include <list>

#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

constexpr int kKilled = 128 + SIGKILL;

class JobFiles : public StepsTest {
 protected:
  Outcome run_in(const std::string& place, const Words& flags, const Words& commands,
                 const Environment& env = {}) const {
    fs::create_directories(folder_ / place);
    Command command = steps(hkc_run(flags), commands, env);
    command.cwd = folder_ / place;
    return run(command);
  }
  Outcome resume(const Words& commands, const Environment& env = {}) const {
    return run_in("", {"--resume"}, commands, env);
  }
  std::string text(const std::string& name) const { return read_file(folder_ / name).value(); }

  Words epochs() const {
    Words names = list_directory(saved(".history").at(0)).value();
    std::erase_if(names, [](const std::string& name) { return std::isdigit(name[0]) == 0; });
    std::ranges::sort(names);
    return names;
  }

  const std::string die_ = "die-once=" + folder_ / "died";
  const Words early_crash_{"append=log", die_, "append=log"};
  const Words late_crash_{"output=out", "append=log", "checkpoint", "append=log", die_, "append=log"};
};

TEST_F(JobFiles, ACrashBeforeTheFirstCheckpointIsUndone) {
  write_file(folder_ / "log", "0\n").value();
  const Outcome outcome =
      run_in("", {"--supervise", "--backoff=0"}, {"append=log", "die-once=a", "append=log", "die-once=b"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(text("log"), "0\n1\n2\n");
  EXPECT_THAT(saved(".history"), IsEmpty());
}

TEST_F(JobFiles, AFinishedRunIsNotUndone) {
  EXPECT_EQ(resume(early_crash_).status, kKilled);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(resume(early_crash_).status, 0);
  EXPECT_EQ(text("log"), "1\n2\n1\n2\n");
}

TEST_F(JobFiles, ALongRunWithoutAnImageIsNotUndone) {
  child_.emplace(steps(hkc_run({"--resume", "--job=one", "--fault=job.runs-long:error"}), {}));
  ask("append=log");
  // The supervisor looks at the time before it passes a signal on.
  child_->signal(SIGALRM);
  child_->wait();
  EXPECT_THAT(saved(".history"), IsEmpty());
  EXPECT_EQ(resume({"append=log"}, {{"HKC_JOB", "one"}}).status, 0);
  EXPECT_EQ(text("log"), "1\n1\n");
}

TEST_F(JobFiles, ARunWithBufferSnapshotsIsNotUndone) {
  const Words commands{"protect", "recover", "append=log", "snapshot", "die-once=a", "die-once=b"};
  EXPECT_EQ(run_in("", {"--supervise", "--backoff=0"}, commands).status, 0);
  EXPECT_EQ(text("log"), "1\n2\n3\n");
}

TEST_F(JobFiles, KeepStartsAfreshOnTheFilesAsTheyAre) {
  resume(early_crash_);
  EXPECT_EQ(run_in("", {"--resume", "--files=keep"}, early_crash_).status, 0);
  EXPECT_EQ(text("log"), "1\n1\n2\n");
  EXPECT_THAT(saved(".history"), IsEmpty());
}

TEST_F(JobFiles, TasksUndoTheirOwnStarts) {
  for (const auto& [launch, status] : {std::pair("1", kKilled), {"2", 0}}) {
    std::list<Child> tasks;
    for (const std::string rank : {"1", "0"}) {
      tasks.emplace_back(
          steps(hkc_run({"--resume", "--job=one"}), {"append=log" + rank, "die-once=died" + rank},
                {{"SLURM_PROCID", rank}, {"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_STEP_ID", launch}}));
    }
    for (Child& task : tasks) EXPECT_EQ(task.wait().status, status);
  }
  EXPECT_EQ(text("log0") + text("log1"), "1\n1\n");
}

TEST_F(JobFiles, ARefusalIsNoReasonToGoBack) {
  const Words commands{"checkpoint", "output=out", "step", "checkpoint", die_};
  resume(commands);
  write_file(folder_ / "out", "?").value();
  const Outcome refused = run_in("", {"--supervise", "--backoff=0", "--retries=4"}, commands);
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, AllOf(HasSubstr(folder_ / "out"), Not(HasSubstr("from checkpoint 1"))));
  EXPECT_EQ(text("out"), "?");
  EXPECT_EQ(run_in("", {"--resume", "--files=keep"}, commands).status, 0);
}

TEST_F(JobFiles, MapsArePassedOn) {
  for (const char* name : {"a", "b"}) fs::create_directory(folder_ / name);
  const Words commands{"output=a/out", "append=b/log", "checkpoint", "append=b/log", die_};
  resume(commands);
  fs::rename(folder_ / "a", folder_ / "c");
  fs::rename(folder_ / "b", folder_ / "d");
  const Outcome outcome = run_in("", {"--resume", "--map", "a=c", "--map=b=d"}, commands);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(std::ranges::count(text("c/out"), '\n'), 2);
  EXPECT_EQ(text("d/log"), "1\n2\n");
}

TEST_F(JobFiles, BadFlagsAreRefusedBeforeTheStart) {
  for (const Words& flags : {Words{"--resume", "--files=all"}, {"--resume", "--map=a"}, {"--files=keep"}}) {
    const Outcome outcome = run_in("", flags, {"step"});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(flags.back().substr(0, 5)));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(JobFiles, AJobThatMovesTwiceResumesWithoutFlags) {
  const auto commands = [&](const std::string& place) {
    const std::string append = "append=" + folder_ / place + "/log";
    return Words{
        append, "checkpoint", append, "die-once=../died", "checkpoint", append, "die-once=../died-again",
        append};
  };
  run_in("first", {}, commands("first"));
  fs::rename(folder_ / "first", folder_ / "second");
  EXPECT_EQ(run_in("second", {"--resume"}, commands("second"), {{"HKC_KEEP", "1"}}).status, kKilled);
  fs::rename(folder_ / "second", folder_ / "third");
  const Outcome outcome = run_in("third", {"--resume"}, commands("third"));
  EXPECT_THAT(outcome.err, HasSubstr("from checkpoint 2"));
  EXPECT_EQ(text("third/log"), "1\n2\n3\n4\n") << outcome.err;
}

TEST_F(JobFiles, ACopyResumesAndLeavesTheOriginalAlone) {
  for (const auto& [commands, crashed, whole] :
       {std::tuple(early_crash_, "1\n", "1\n2\n"), {late_crash_, "1\n2\n", "1\n2\n3\n"}}) {
    for (const char* name : {"first", "copy", "died"}) fs::remove_all(folder_ / name);
    run_in("first", {"--resume"}, commands);
    ASSERT_EQ(run({{"cp", "-a", folder_ / "first", folder_ / "copy"}}).status, 0);
    const Outcome outcome = run_in("copy", {"--resume"}, commands);
    EXPECT_EQ(text("copy/log"), whole) << outcome.err;
    EXPECT_EQ(text("first/log"), crashed);
  }
}

TEST_F(JobFiles, TheRestartCommandFollowsAMoveButNotABackup) {
  run_in("first", {}, late_crash_);
  fs::rename(folder_ / "first", folder_ / "second");
  EXPECT_EQ(run({{built("bin/hkc-restart"), "second/hkc-images"}, {}, folder_.path()}).status, 0);
  EXPECT_EQ(text("second/log"), "1\n2\n3\n");

  fs::remove(folder_ / "died");
  run_in("first", {}, late_crash_);
  ASSERT_EQ(run({{"cp", "-a", folder_ / "first/hkc-images", folder_.path()}}).status, 0);
  EXPECT_EQ(run({{built("bin/hkc-restart"), "hkc-images"}, {}, folder_.path()}).status, 0);
  EXPECT_EQ(text("first/log"), "1\n2\n3\n");
}

TEST_F(JobFiles, DotDotAfterALinkLeadsWhereTheKernelSays) {
  fs::create_directories(folder_ / "scratch/project");
  fs::create_directories(folder_ / "scratch/old");
  fs::create_directory_symlink("scratch/project", folder_ / "work");
  const std::string up = folder_ / "work/../";
  const Words commands{"output=" + up + "old/out", "step", "checkpoint", die_, "step"};
  run_in("work", {"--resume", "--dir", up + "images"}, commands);
  fs::rename(folder_ / "scratch/old", folder_ / "scratch/new");
  const Outcome outcome =
      run_in("work", {"--resume", "--dir", up + "images", "--map", up + "old=" + up + "new"}, commands);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(std::ranges::count(text("scratch/new/out"), '\n'), 2);
}

TEST_F(JobFiles, EpochsGoWithTheirImages) {
  child_.emplace(steps(hkc_run({"--resume", "--keep=2"}), {}));
  ask("append=log");
  EXPECT_THAT(epochs(), ElementsAre("0"));
  for (int i = 0; i < 3; ++i) ask("checkpoint");
  EXPECT_THAT(epochs(), ElementsAre("2", "3"));
  fs::copy_file(saved(".hkc").at(0), folder_ / "hkc-images/mine.hkc");
  for (int i = 0; i < 2; ++i) ask("checkpoint");
  EXPECT_THAT(epochs(), ElementsAre("2", "3", "4", "5"));
  fs::remove(folder_ / "hkc-images/mine.hkc");
  ask("checkpoint");
  child_->close_input();
  EXPECT_EQ(child_->wait().status, 0);
  EXPECT_THAT(epochs(), ElementsAre("5", "6"));
  const Outcome listed = run({{built("bin/hkc"), "list", folder_ / "hkc-images"}});
  EXPECT_EQ(listed.status, 0);
  EXPECT_THAT(listed.out + listed.err, Not(HasSubstr("history")));
}

TEST_F(JobFiles, AnImageAtAnyLevelKeepsItsEpochs) {
  const Environment env{{"HKC_LEVELS", "local,shared"},
                        {"HKC_LOCAL_DIR", folder_ / "node"},
                        {"HKC_LOCAL_KEEP", "1"},
                        {"HKC_KEEP", "3"}};
  child_.emplace(steps(hkc_run({"--resume"}), {}, env));
  for (int i = 0; i < 4; ++i) {
    ask("append=log");
    ask("checkpoint");
    child_->await_err("flushed to the shared level");
  }
  EXPECT_THAT(epochs(), ElementsAre("2", "3", "4"));
}

TEST_F(JobFiles, AnOldHistoryGoesOnceItsImagesHave) {
  run_in("", {}, {"append=log", "checkpoint", "append=log"});
  const std::string old = saved(".history").at(0);
  const std::string image = saved(".hkc").at(0);
  fs::last_write_time(old, fs::file_time_type::clock::now() - std::chrono::days(2));
  run_in("", {}, {"checkpoint"});
  EXPECT_TRUE(fs::exists(old));
  fs::remove(image);
  run_in("", {}, {"checkpoint"});
  EXPECT_FALSE(fs::exists(old));
  EXPECT_THAT(saved(".history"), SizeIs(2));
}

}  // namespace
}  // namespace hkc::test
