// What a restart finds missing on another machine, through libhkc.so and hkc-restart.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The program is a shell, which runs each line that it is given.
class NewNode : public testing::Test {
 protected:
  NewNode() { fs::create_directory(temporary_); }

  // `redirection` is the launcher's, as in ">out".
  void start(const std::string& redirection = "", Environment env = {}) {
    env.insert({{"HKC_DIR", folder_ / "images"}, {"TMPDIR", temporary_}});
    launch({"env", "LD_PRELOAD=" + built("lib/libhkc.so"), "bash", "-c",
            R"(while read -r line; do answer=; eval "$line"; echo "answer: $answer" >&2; done)"},
           redirection, env);
  }
  std::string ask(const std::string& line) {
    child_->write_input(line + "\n");
    return child_->await_err("answer: ").substr(8);
  }
  void checkpoint() {
    child_->signal(SIGUSR1);
    ASSERT_THAT(child_->await_err("hkc: checkpoint "), HasSubstr("checkpoint saved"));
  }
  void kill() {
    child_->signal(SIGKILL);
    child_->wait();
  }
  void restart(const std::string& redirection = "", const Environment& env = {}) {
    launch({built("bin/hkc-restart"), "images"}, redirection, env);
  }
  std::string refusal() {
    const Outcome outcome = run({{built("bin/hkc-restart"), "images"}, {}, folder_.path()});
    EXPECT_EQ(outcome.status, 125);
    return outcome.err;
  }
  std::string contents(const std::string& name) const { return read_file(folder_ / name).value(); }

  TempDir folder_;
  const std::string temporary_ = folder_ / "job.1";
  std::optional<Child> child_;

 private:
  void launch(std::vector<std::string> argv, const std::string& redirection, const Environment& env) {
    argv.insert(argv.begin(), {"/bin/sh", "-c", "exec \"$@\" " + redirection, "sh"});
    child_.emplace(Command{argv, env, folder_.path()});
  }
};

TEST_F(NewNode, WhatTheJobAndItsChildrenMadeInTmpdirComesBackAsItWas) {
  start();
  ask("cd $TMPDIR; exec 3>open; echo one >&3; echo closed >closed; mkdir -p a/b empty; seq 3 >a/b/c");
  ask("ln -s a/b/c soft; ln closed hard; chmod 750 closed; cd a");
  checkpoint();
  ask("echo lost >&3; echo lost >../closed; rm b/c; echo lost >../later");
  kill();
  for (const bool is_made_again : {false, true}) {
    fs::remove_all(temporary_);
    if (is_made_again) fs::create_directory(temporary_);
    restart();
    EXPECT_EQ(ask("echo two >&3; cd ..; answer=$(echo $(cat open closed soft; stat -c '%a %h' hard; ls))"),
              "one two closed 1 2 3 750 2 a closed empty hard open soft");
    kill();
  }
}

TEST_F(NewNode, OfASharedTmpdirOnlyTheJobsOwnFilesTravel) {
  chmod(temporary_.c_str(), 01777);
  start();
  ask("echo mine >$TMPDIR/mine");
  write_file(temporary_ + "/theirs", "theirs").value();
  checkpoint();
  kill();
  fs::remove_all(temporary_);
  restart();
  EXPECT_EQ(ask("answer=$(ls $TMPDIR)"), "mine");
}

TEST_F(NewNode, OfASharedTmpdirWhatALiveChildWroteTravelsToo) {
  chmod(temporary_.c_str(), 01777);
  start();
  // The parent waits, and the child takes the next lines.
  ask(R"((echo "answer: " >&2; while read -r line; do answer=; eval "$line"; echo "answer: $answer" >&2; done))"
      "; exit");
  ask("echo one >$TMPDIR/file; made=$(mktemp -d); echo two >$made/file");
  checkpoint();
  ::kill(-child_->pid(), SIGKILL);
  child_->wait();
  fs::remove_all(temporary_);
  restart();
  EXPECT_EQ(ask("answer=$(echo $(cat $TMPDIR/file $made/file))"), "one two");
}

TEST_F(NewNode, AFileThatAnotherProgramMadeAndDeletedStaysDeleted) {
  start();
  ask("echo mine >$TMPDIR/mine");
  write_file(temporary_ + "/theirs", "theirs").value();
  checkpoint();
  kill();
  fs::remove(temporary_ + "/theirs");
  restart();
  EXPECT_EQ(ask("answer=$(ls $TMPDIR)"), "mine");
}

TEST_F(NewNode, ATemporaryFileThatDidNotFitIsMissedByName) {
  start("", {{"HKC_CARRY_LIMIT", "10k"}});
  ask("seq 10000 >$TMPDIR/large; echo small >$TMPDIR/small");
  checkpoint();
  kill();
  restart();
  EXPECT_EQ(ask("answer=$(wc -l <$TMPDIR/large)"), "10000");
  kill();
  fs::remove_all(temporary_);
  EXPECT_THAT(refusal(), AllOf(HasSubstr("job.1/large is gone"), HasSubstr("HKC_CARRY_LIMIT")));
  EXPECT_FALSE(fs::exists(temporary_));
}

TEST_F(NewNode, AFreshCopyOfAFileThatTheJobHadChangedIsRefusedAndKept) {
  start();
  ask("echo changed >$TMPDIR/state");
  checkpoint();
  kill();
  fs::rename(temporary_, folder_ / "old");
  fs::create_directory(temporary_);
  write_file(temporary_ + "/state", "initial\n").value();
  EXPECT_THAT(refusal(), HasSubstr("job.1/state is not the job's"));
  EXPECT_EQ(contents("job.1/state"), "initial\n");
}

TEST_F(NewNode, ASmallInputTravelsAndALargeOneIsKnownByItsContents) {
  constexpr off_t kLarge = 65 << 20;
  const auto stage = [&](const std::string& start) {
    fs::remove(folder_ / "large");
    write_file(folder_ / "large", start).value();
    fs::resize_file(folder_ / "large", kLarge);
  };
  fs::create_directory(folder_ / "spool");
  write_file(folder_ / "spool/small", "1\n2\n").value();
  stage("a\nb\n");
  start();
  ask("exec 3<spool/small 4<large; read -r <&3; read -r <&4");
  checkpoint();
  kill();
  fs::remove_all(folder_ / "spool");
  stage("a\nc\n");
  EXPECT_THAT(refusal(), HasSubstr("large has changed"));
  stage("a\nb\n");
  restart();
  EXPECT_EQ(ask("read -r small <&3; read -r large <&4; answer=$small$large"), "2b");
}

TEST_F(NewNode, TmpdirFollowsALargeInputThatWasCopiedIntoTheNewJobs) {
  const auto stage = [&](const std::string& job) {
    fs::create_directory(folder_ / job);
    write_file(folder_ / (job + "/large"), "a\nb\n").value();
    fs::resize_file(folder_ / (job + "/large"), 5 << 20);
  };
  stage("job.1");
  start("", {{"HKC_CARRY_LIMIT", "1M"}});
  ask("exec 3<$TMPDIR/large; read -r <&3; echo made >$TMPDIR/small");
  checkpoint();
  kill();
  fs::remove_all(temporary_);
  stage("job.2");
  restart("", {{"TMPDIR", folder_ / "job.2"}});
  EXPECT_EQ(ask("read -r large <&3; read -r small <$TMPDIR/small; answer=$large-$small"), "b-made");
  EXPECT_EQ(contents("job.2/small"), "made\n");
  EXPECT_FALSE(fs::exists(temporary_));
}

TEST_F(NewNode, OutputThatARequeueEmptiedGetsItsFirstPartBack) {
  start(">out");
  ask("echo banner; echo first part");
  checkpoint();
  ask("echo lost");
  kill();
  for (const auto& [before, wanted] :
       {std::pair{"", "banner\nfirst part\nrest\n"},
        {"banner\n", "banner\nfirst part\nrest\n"},
        {"banner\nagain\n", "banner\nagain\nfirst part\nrest\n"},
        {"a new banner, longer than all that was printed\n",
         "a new banner, longer than all that was printed\nbanner\nfirst part\nrest\n"},
        {"BANNER\nfirst part\n", "BANNER\nfirst part\nrest\n"},
        {"banner\nhkc: not the first part\n", "banner\nhkc: not the first part\nfirst part\nrest\n"}}) {
    write_file(folder_ / "out", before).value();
    restart(*before == '\0' ? ">out" : ">>out");
    ask("echo rest");
    kill();
    EXPECT_EQ(contents("out"), wanted);
  }
}

TEST_F(NewNode, ADescriptorOfDevStdoutFollowsTheNewJobsStream) {
  start(">>old");
  ask("exec 3>>/dev/stdout; echo before >&3");
  checkpoint();
  kill();
  restart(">new");
  ask("echo result >&3");
  EXPECT_EQ(contents("new"), "result\n");
  EXPECT_THAT(contents("old"), Not(HasSubstr("result")));
}

TEST_F(NewNode, AFileThatOnlyTheHistoryStillLinksToIsAnUnlinkedFile) {
  start();
  ask("echo one >scratch; exec 3>>scratch");
  checkpoint();
  ask("rm scratch; echo two >&3");
  checkpoint();
  ask("echo lost >&3");
  kill();
  restart();
  EXPECT_EQ(ask("echo three >&3; answer=$(echo $(cat /dev/fd/3))"), "one two three");
  EXPECT_FALSE(fs::exists(folder_ / "scratch"));
}

TEST_F(NewNode, AHistoryThatIsNearlyFullTakesACheckpointOfItsOwn) {
  write_file(folder_ / "data", std::string(5 << 20, 'x')).value();
  start("", {{"HKC_HISTORY_LIMIT", "8M"}});
  ask("");
  checkpoint();
  child_->write_input("echo short >data\n");
  child_->await_err("000002.hkc");
}

}  // namespace
}  // namespace hkc::test
