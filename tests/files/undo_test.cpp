// A restart takes the job's files back to the checkpoint, and leaves the work of others alone.
#include <fcntl.h>
#include <gmock/gmock.h>

#include "tests/files/shell_job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kFiles =
    "mkdir -p d/e gone; for f in log state old a b d/e/f gone/g; do echo \"first $f\" >$f; done; ln -s old "
    "link";
constexpr const char* kChanges =
    "echo more >>log; printf X 1<>state; echo new >tmp; mv tmp old; mv a c; mv b a; mv c b; mv d/e e; mv d "
    "e/d; "
    "rm -r gone link; mkdir -p made/below; echo made >made/below/m; chmod 600 log; ln state twin; mkfifo "
    "fifo";

// The images lie on the files' own file system, where hard links work, or on another.
class Undo : public ShellJob, public testing::WithParamInterface<TempDir::Place> {
 protected:
  Undo() : ShellJob(GetParam()) {
    other(kFiles);
    saved_ = tree();
    image_ = checkpoint();
    job(kChanges);
    changed_ = tree();
  }

  std::string image_;
  Listing saved_;
  Listing changed_;
};

TEST_P(Undo, EveryKindOfChangeGoesBackAndIsSetAside) {
  for (int life = 1; life <= 3; ++life) {
    kill();
    restart(image_);
    EXPECT_EQ(tree(), saved_);
    EXPECT_EQ(std::filesystem::hard_link_count(folder_ / "state"), 1U);
    EXPECT_EQ(undone("log.tail", life), "more\n");
    EXPECT_EQ(undone("state", life), "Xirst state\n");
    EXPECT_EQ(undone("old", life), "new\n");
    EXPECT_EQ(undone("made/below/m", life), "made\n");
    job(kChanges);
    EXPECT_EQ(tree(), changed_);
  }
  EXPECT_THAT(finish().err, HasSubstr("what was undone is in " + beside_images(".undone") + "/3\n"));
}

// Reading these holes would take many minutes.
TEST_P(Undo, HolesAreNeitherReadNorFilled) {
  const std::string put = " | dd status=none conv=notrunc bs=1G seek=";
  job("for f in kept emptied; do truncate -s 1T $f; printf old" + put +
      "500 of=$f; done; exec 7<>kept 8<>emptied");
  const std::string image = checkpoint();
  job("printf new" + put + "500 of=kept; printf new" + put + "2000 of=kept; : >emptied");
  kill();
  restart(image);
  for (const char* name : {"kept", "emptied"}) {
    other(
        fmt::format("test $(dd status=none iflag=skip_bytes skip=500G bs=3 count=1 if={0}) = old && "
                    "test $(stat -c %s {0}) = {1} -a $(stat -c %b {0}) -lt 2000",
                    name, uint64_t{1} << 40));
  }
  kill();
  other("printf X" + put + "700 of=kept");
  EXPECT_THAT(rewind(image).err, HasSubstr(folder_ / "kept has changed"));
}

TEST_P(Undo, ALaterImageIsReachedAfterARerunHasGrownAFileAgain) {
  job("printf old >grown");
  const std::string first = checkpoint();
  job("truncate -s 100 grown");
  const std::string second = checkpoint();
  kill();
  restart(first);
  job("python3 -c 'import os; os.truncate(\"grown\", 100)'; printf new >>grown");
  kill();
  restart(second);
  other("test $(stat -c %s grown) = 100");
}

TEST_P(Undo, EachImageIsReachedInAnyOrder) {
  const std::string second = checkpoint();
  job("echo again >>log; rm -r made; mv old a; echo short >state");
  const std::string third = checkpoint();
  const std::map<std::string, Listing> wanted{{image_, saved_}, {second, changed_}, {third, tree()}};
  kill();
  for (const std::string& image : {image_, third, second, image_, second, third, third, image_}) {
    restart(image);
    ASSERT_EQ(tree(), wanted.at(image)) << image;
    job("echo stray >>log; echo stray >a; echo stray >stray");
    kill();
  }
}

TEST_P(Undo, CheckListsTheChangesAndMakesNone) {
  kill();
  const Outcome outcome = rewind(image_, {"--check"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("it would cut " + folder_ / "log back to 10 bytes\n"));
  EXPECT_THAT(outcome.out, HasSubstr("it would set aside " + folder_ / "made/below/m\n"));
  EXPECT_THAT(outcome.out, HasSubstr("it would put back " + folder_ / "a from " + folder_ / "b\n"));
  EXPECT_EQ(tree(), changed_);
}

TEST_P(Undo, AFailureAtAnyStepLeavesTheFilesAsFound) {
  kill();
  for (const char* fault : {"restart-files:error", "restart-files:kill", "undo-end:error"}) {
    EXPECT_NE(rewind(image_, {}, fault).status, 0);
    ASSERT_EQ(tree(), changed_) << fault;
  }
  int step = 1;
  for (; rewind(image_, {}, fmt::format("undo-step-{}:error", step)).status == 125 && step < 99; step += 2)
    ASSERT_EQ(tree(), changed_) << step;
  EXPECT_GT(step, 20);
  EXPECT_EQ(tree(), saved_);
}

// As when the driver refuses to give the GPU's state back.
TEST_P(Undo, AFailureAfterTheThreadsRunIsRolledBackUnlessTheyChangedAFile) {
  kill();
  restart(image_);
  child_->write_input("exit 125\n");
  EXPECT_EQ(child_->wait().status, 125);
  EXPECT_EQ(tree(), changed_);
  restart(image_);
  child_->write_input("echo late >>a; exit 125\n");
  EXPECT_EQ(child_->wait().status, 125);
  saved_["a"] += "late\n";
  EXPECT_EQ(tree(), saved_);
}

TEST_P(Undo, ACrashWhileRollingBackIsRepairedByTheNextTry) {
  for (int step = 1; step < 24; step += 4) {
    kill();
    Command command = restart_command(image_);
    command.env["HKC_FAULT"] = fmt::format("roll-back-{}:kill", step);
    Child failing(command);
    failing.write_input("exit 125\n");
    EXPECT_EQ(failing.wait().status, 128 + SIGKILL);
    restart(image_);
    ASSERT_EQ(tree(), saved_) << step;
    job(kChanges);
  }
}

TEST_P(Undo, ACrashAtAnyStepIsRepairedByTheNextTry) {
  int step = 1;
  for (bool crashed = true; crashed; ++step) {
    kill();
    crashed = rewind(image_, {}, fmt::format("undo-step-{}:kill", step)).status != 0;
    if (step % 3 == 0) rewind(image_, {}, fmt::format("undo-step-{}:kill", step / 3));
    restart(image_);
    ASSERT_EQ(tree(), saved_) << step;
    job(kChanges);
  }
  EXPECT_GT(step, 20);
}

INSTANTIATE_TEST_SUITE_P(Images, Undo, testing::Values(TempDir::Place::usual, TempDir::Place::memory),
                         [](const auto& info) { return info.index == 0 ? "Beside" : "Elsewhere"; });

class Others : public ShellJob {
 protected:
  void expect_refused(const std::string& image, const std::string& reason) const {
    const Listing before = tree();
    const Outcome outcome = rewind(image);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_THAT(outcome.err, Not(HasSubstr("--files")));
    EXPECT_EQ(tree(), before);
  }
  // Dates the change well after the job's last write, whatever the clock's resolution.
  void change_later(const std::string& command, const std::string& name) const {
    other(command + "; touch -d '+1 hour' " + name);
  }
};

TEST_F(Others, AFileThatTheyAlsoAppendToStaysAndRepeatsNothing) {
  other("echo earlier >old");
  const std::string image = checkpoint();
  job("echo A1 >>old; echo A1 >>new");
  other("echo B >>old; echo B >>new");
  job("echo A2 >>old");
  for (int life = 0; life < 2; ++life) {
    kill();
    restart(image);
    job("echo A1 >>old; echo A1 >>new; echo A2 >>old; echo A3 >>old");
    EXPECT_EQ(contents("old"), "earlier\nA1\nB\nA2\nA3\n");
    EXPECT_EQ(contents("new"), "A1\nB\n");
  }
}

TEST_F(Others, WhatTheyAppendAfterAnInterruptedUndoStays) {
  other("echo earlier >log");
  const std::string image = checkpoint();
  job("echo A >>log");
  kill();
  EXPECT_NE(rewind(image, {}, "undo-end:kill").status, 0);
  other("echo B >>log");
  restart(image);
  job("echo A >>log");
  EXPECT_EQ(contents("log"), "earlier\nB\nA\n");
}

TEST_F(Others, WhatAnEarlierRestartCutOffFollowsTheirLines) {
  job("exec 3>>log; echo A0 >&3");
  const std::string first = checkpoint();
  job("echo A1 >&3; echo A2 >&3");
  const std::string second = checkpoint();
  job("echo A3 >&3");
  kill();
  restart(first);
  other("echo B >>log");
  job("echo A1 >&3");
  kill();
  EXPECT_EQ(rewind(second, {}, "undo-end:error").status, 125);
  EXPECT_NE(rewind(second, {}, "undo-step-1:kill").status, 0);
  other("echo CC >>log");
  for (const std::string& image : {second, second, first, second}) {
    restart(image);
    job(image == first ? "echo A1 >&3; echo A2 >&3; echo A3 >&3" : "echo A3 >&3");
    EXPECT_EQ(contents("log"), "A0\nB\nA1\nCC\nA2\nA3\n");
    kill();
  }
}

TEST_F(Others, TheirLineInALogThatTheJobThenEmptiedIsRefused) {
  other("echo earlier >log");
  const std::string image = checkpoint();
  job("echo A >>log");
  other("echo B >>log");
  job(": >log");
  kill();
  expect_refused(image, "another process has appended to " + folder_ / "log");
}

TEST_F(Others, TheirChangeIsRefusedAfterTheJobHasSetTheMode) {
  const std::string image = checkpoint();
  job("echo result >made; chmod 600 made");
  kill();
  change_later("printf X 1<>made", "made");
  expect_refused(image, folder_ / "made has changed since the program last wrote it");
}

TEST_F(Others, NobodyIsAdvisedToRevertAFileThatTheJobOnlyOpened) {
  other("echo old >in");
  const std::string image = checkpoint();
  job("exec 3<>in; sh -c :");
  kill();
  change_later("echo corrected >in", "in");
  expect_refused(image, "in has changed since the program opened it for writing");
}

TEST_F(Others, TheirChangeIsRefusedAfterTheJobHasSetTheTime) {
  other("echo 0123456789 >data");
  const std::string image = checkpoint();
  job("printf J 1<>data; echo result >made; echo result >ahead; sleep 0.05");
  job("touch -d 2001-01-01 data; touch made; touch -d tomorrow ahead");
  kill();
  EXPECT_EQ(rewind(image, {"--check"}).status, 0);
  for (const std::string name : {"data", "made", "ahead"}) {
    other(fmt::format("touch -r {0} time; sleep 0.05; printf X 1<>{0}", name));
    expect_refused(image, folder_ / name + " has changed since the program last wrote it");
    other("touch -r time " + name);
  }
}

TEST_F(Others, TheirChangeKeepsItsTimeWhereTheJobOnlySetTheTime) {
  other("echo old >stamp");
  const std::string image = checkpoint();
  job("touch -c stamp");
  kill();
  change_later("echo new >stamp", "stamp");
  const auto time = std::filesystem::last_write_time(folder_ / "stamp");
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(contents("stamp"), "new\n");
  EXPECT_EQ(std::filesystem::last_write_time(folder_ / "stamp"), time);
}

TEST_F(Others, TheirLineBetweenTwoRewritesIsRefused) {
  other("echo earlier >log");
  const std::string image = checkpoint();
  job("echo A >log; echo A >>log");
  other("echo B >>log");
  job("echo A >>log; printf X 1<>log");
  kill();
  expect_refused(image, "another process has appended to " + folder_ / "log");
}

TEST_F(Others, TheirLineInAFileThatTheJobMadeAndThenOpenedAgainIsRefused) {
  const std::string image = checkpoint();
  job("echo header >made");
  other("sleep 0.05; echo B >>made");
  job("printf H 1<>made");
  kill();
  expect_refused(image, "another process has changed " + folder_ / "made between");
}

TEST_F(Others, TheirCommitInTheLogOfADatabaseIsRefused) {
  job("exec 3>db-wal; echo first >&3");
  const std::string image = checkpoint();
  job("echo second >&3");
  kill();
  other("sleep 0.05; echo theirs >>db-wal");
  expect_refused(image, folder_ / "db-wal has changed since the program last wrote it");
}

TEST_F(Others, TheirLinkInPlaceOfTheJobsIsRefused) {
  const std::string image = checkpoint();
  job("ln -s ours latest");
  kill();
  other("ln -sfn theirs latest");
  expect_refused(image, "another process has replaced the program's link " + folder_ / "latest");
}

TEST_F(Others, TheirFileInPlaceOfOneWhoseModeTheJobSetKeepsItsMode) {
  other("echo old >in; chmod 644 in");
  const std::string image = checkpoint();
  job("chmod 600 in");
  kill();
  other("sleep 0.05; rm in; echo new >in; chmod 640 in");
  if (run({{"stat", "-c", "%W", folder_ / "in"}}).out == "0\n") GTEST_SKIP() << "files have no time of birth";
  const Listing theirs = tree();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(tree(), theirs);
}

TEST_F(Others, TheirLineInAFileThatTheJobMadeAndDeletedComesBack) {
  const std::string image = checkpoint();
  job("echo A >>queue");
  other("echo B >>queue");
  child_->write_input("exec rm queue\n");
  child_->wait();
  restart(image);
  job("echo A >>queue");
  EXPECT_EQ(contents("queue"), "A\nB\n");
}

TEST_F(Others, AWriteFarBeyondAChildsAppendsIsTheJobs) {
  const std::string image = checkpoint();
  job("exec 3>made; echo A >&3; truncate -s 0 made; sh -c 'echo >>made'; echo B >&3");
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(tree(), Listing());
}

TEST_F(Others, AChildThatOutlivesTheProgramIsRefused) {
  other("mkfifo gate");
  const std::string image = checkpoint();
  job("setsid sh -c ': >tmp; rm tmp; read -r line <gate' >/dev/null 2>&1 & :");
  const Fd gate = open_file(folder_ / "gate", O_WRONLY).value();
  kill();
  expect_refused(image, "a child of the old run is still alive");
}

TEST_F(Others, TheirFileKeepsAFolderThatTheJobMade) {
  const std::string image = checkpoint();
  job("mkdir -p out/deep; echo ours >out/ours");
  other("echo theirs >out/deep/theirs");
  kill();
  restart(image);
  EXPECT_EQ(contents("out/deep/theirs"), "theirs\n");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out/ours"));
  job("mkdir out");
}

TEST_F(Others, ALaterImageTakesOverAFolderThatHoldsTheirFile) {
  const std::string first = checkpoint();
  job("mkdir -p out/deep; echo ours >out/deep/ours");
  const std::string second = checkpoint();
  kill();
  restart(first);
  job("mkdir -p out/deep");
  other("echo theirs >out/deep/theirs");
  kill();
  EXPECT_EQ(rewind(second).status, 0);
  EXPECT_EQ(contents("out/deep/ours"), "ours\n");
  EXPECT_EQ(contents("out/deep/theirs"), "theirs\n");
}

TEST_F(Others, ANameThatTheJobHadFinishedWithIsTheirs) {
  const std::string image = checkpoint();
  job("echo ours >lock; rm lock");
  other("echo theirs >lock");
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(contents("lock"), "theirs\n");
}

TEST_F(Others, ANameThatTheyHaveTakenIsRefusedUntilItIsFree) {
  other("echo input >in");
  const std::string image = checkpoint();
  job("rm in");
  other("echo theirs >in");
  kill();
  expect_refused(image, "another process has written " + folder_ / "in");
  other("mv in theirs");
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(contents("in"), "input\n");
}

TEST_F(Others, TheirChangeInPlaceIsRefused) {
  other("echo 0123456789 >data");
  const std::string image = checkpoint();
  job("printf J 1<>data; echo result >made");
  kill();
  other("cp -p made copy");
  change_later("printf X 1<>made", "made");
  expect_refused(image, folder_ / "made has changed since the program last wrote it");
  other("mv copy made");
  change_later("printf JX 1<>data", "data");
  expect_refused(image, folder_ / "data has changed since the program last wrote it");
}

TEST_F(Others, ALogThatTheJobOnlyTouchedKeepsTheirLines) {
  other("echo earlier >log");
  const std::string image = checkpoint();
  job("touch log; mkdir -p made/__pycache__; : >made/__pycache__/m.pyc");
  other("echo B >>log");
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(contents("log"), "earlier\nB\n");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "made"));
}

TEST_F(Others, TheirChangeBetweenTheJobsWritesIsRefused) {
  other("echo 0123456789 >data");
  const std::string image = checkpoint();
  job("sh -c 'printf A 1<>data'");
  other("sleep 0.05; printf BB 1<>data");
  job("sh -c 'printf C 1<>data'");
  kill();
  expect_refused(image, "another process has changed " + folder_ / "data between");
}

TEST_F(Others, ALargerFileInPlaceOfTheJobsIsRefused) {
  const std::string image = checkpoint();
  job("echo result >made");
  kill();
  other("sleep 0.05; sed -i s/result/corrected-result/ made");
  if (run({{"stat", "-c", "%W", folder_ / "made"}}).out == "0\n")
    GTEST_SKIP() << "files have no time of birth";
  expect_refused(image, folder_ / "made has changed since the program last wrote it");
}

TEST_F(Others, AFileThatTheyHaveOpenForWritingIsRefused) {
  const std::string image = checkpoint();
  job("echo result >made");
  kill();
  const Fd held = open_file(folder_ / "made", O_WRONLY).value();
  expect_refused(image, "is still writing the output file " + folder_ / "made");
}

TEST_F(Others, ALiveRunIsRefusedAndKeepUndoesNothing) {
  const std::string image = checkpoint();
  job("echo line >>log");
  expect_refused(image, "the run is still alive, and may be writing the output file " + folder_ / "log");
  Child beside(restart_command(image, {"--files=keep"}));
  beside.write_input("echo beside >beside\n");
  beside.close_input();
  EXPECT_EQ(beside.wait().status, 0);
  EXPECT_EQ(contents("log"), "line\n");
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "log"));
  EXPECT_EQ(contents("beside"), "beside\n");
}

TEST_F(Others, AMappedCopyGoesBackByItself) {
  other(kFiles);
  const Listing saved = tree();
  const std::string image = checkpoint();
  job(kChanges);
  const Listing changed = tree();
  const TempDir copy;
  other("cp -a . " + copy.path());
  const std::vector<std::string> map{"--map", folder_.path() + "=" + copy.path()};
  for (int life = 0; life < 2; ++life) {
    Child beside(restart_command(image, map));
    beside.write_input(":\n");
    beside.await_out("step");
    EXPECT_EQ(list_tree(copy.path()), saved);
    beside.write_input("echo own >own; rm a\n");
    beside.close_input();
    EXPECT_EQ(beside.wait().status, 0);
  }
  EXPECT_EQ(tree(), changed);
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(tree(), saved);
  EXPECT_EQ(read_file(copy / "own").value(), "own\n");
}

TEST_F(Others, RecordingGoesOnAfterATidyUpHasDeletedTheLock) {
  job("echo 1 >log");
  const std::string image = checkpoint();
  job("echo 2 >>log; find " + images_.path() + " -type f -empty -delete; echo 3 >>log; touch made");
  kill();
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(contents("log"), "1\n");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "made"));
}

using Places = Others;

TEST_F(Places, AFolderMayMoveAgainAndAgain) {
  other(kFiles);
  const Listing saved = tree();
  const std::string image = checkpoint();
  const TempDir elsewhere;
  std::string place = folder_.path();
  for (const char* name : {"second", "third"}) {
    job(kChanges);
    kill();
    std::filesystem::rename(std::exchange(place, elsewhere / name), elsewhere / name);
    restart(image, {"--map", folder_.path() + "=" + place});
    EXPECT_EQ(list_tree(place), saved);
  }
}

TEST_F(Places, WhatIsLeftAloneGoesWithAFolderThatTheJobMade) {
  const std::string image = checkpoint();
  job("mkdir -p clone/__pycache__/refs; echo main >clone/__pycache__/refs/head; echo text >clone/file");
  const std::string later = checkpoint();
  const Listing cloned = tree();
  kill();
  EXPECT_NE(rewind(image, {}, "undo-step-3:kill").status, 0);
  EXPECT_EQ(rewind(image).status, 0);
  EXPECT_EQ(tree(), Listing());
  EXPECT_EQ(undone("clone/__pycache__/refs/head"), "main\n");
  EXPECT_EQ(rewind(later).status, 0);
  EXPECT_EQ(tree(), cloned);
}

TEST_F(Places, WhatIsLeftAloneGoesAtASecondRestartToo) {
  const std::string image = checkpoint();
  for (int life = 0; life < 2; ++life) {
    job("mkdir clone clone/__pycache__");
    kill();
    restart(image);
    EXPECT_EQ(tree(), Listing());
  }
}

TEST_F(Places, AFolderThatTheJobRenamedIsNotTakenForOneThatMoved) {
  job("mkdir run; cd run");
  const std::string image = checkpoint();
  job("mv ../run ../done");
  kill();
  const Outcome outcome = rewind(image, {"--map", folder_ / "run=" + folder_ / "done"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr(folder_ / "done since the checkpoint can't be undone"));
}

TEST_F(Places, TheWorkingDirectoryAndOpenFilesComeBack) {
  job("mkdir work; cd work; echo one >in; exec 3>out 4<in; echo first >&3");
  const std::string image = checkpoint();
  job("echo lost >&3; mv out ../result; rm in; cd ..; rmdir work; echo lost >&3");
  kill();
  restart(image);
  job("cat <&4 >&3");
  EXPECT_EQ(contents("work/out"), "first\none\n");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "result"));
}

using History = Others;

TEST_F(History, AFileThatASecondRunWroteAlikeGetsItsOldTimeBack) {
  other("echo 0123456789 >data");
  const std::string first = checkpoint();
  job("truncate -s 4 data");
  const std::string second = checkpoint();
  const auto time = std::filesystem::last_write_time(folder_ / "data");
  kill();
  restart(first);
  job("sleep 0.05; truncate -s 4 data");
  kill();
  EXPECT_EQ(rewind(second).status, 0);
  EXPECT_EQ(std::filesystem::last_write_time(folder_ / "data"), time);
  EXPECT_EQ(rewind(first).status, 0);
  EXPECT_EQ(contents("data"), "0123456789\n");
}

TEST_F(History, DamageAndAnotherWriterAreRefused) {
  const std::string image = checkpoint();
  job("echo 1 >first; echo 2 >second; echo 3 >third");
  kill();
  const std::string log = beside_images(".history") + "/1/log";
  const std::string whole = read_file(log).value();
  std::string damaged = whole;
  damaged[damaged.find("second")] = 'S';
  write_file(log, damaged).value();
  expect_refused(image, log + " is damaged");
  EXPECT_EQ(read_file(log).value(), damaged);

  write_file(log, whole + whole.substr(0, 20)).value();
  ASSERT_EQ(chmod(log.c_str(), DEFFILEMODE), 0);
  expect_refused(image, "others can write to it");
  ASSERT_EQ(chmod(log.c_str(), S_IRUSR | S_IWUSR), 0);
  EXPECT_EQ(rewind(image).status, 0) << "half a record at the end is no damage";
  EXPECT_EQ(tree(), Listing());
}

TEST_F(History, AFileThatItNoLongerKeepsIsRefusedByName) {
  other("echo input >in");
  const std::string image = checkpoint();
  job("rm in");
  kill();
  std::filesystem::remove_all(beside_images(".history") + "/1/kept");
  expect_refused(image, "the changes to " + folder_ / "in since the checkpoint can't be undone");
}

TEST_F(History, WithoutOneAClosedFileThatHasGrownIsRefused) {
  job("echo first >>log");
  const std::string image = checkpoint();
  job("echo lost >>log");
  kill();
  std::filesystem::remove_all(beside_images(".history"));
  expect_refused(image, folder_ / "log has grown");
}

TEST_F(History, WithoutOneOpenFilesAreCutBackAndANewOneBegins) {
  job("exec 3>out; echo first >&3");
  const std::string image = checkpoint();
  job("echo lost >&3");
  kill();
  std::filesystem::remove_all(beside_images(".history"));
  for (int life = 0; life < 2; ++life) {
    restart(image);
    EXPECT_EQ(tree().size(), 1U);
    EXPECT_EQ(contents("out"), "first\n");
    job("echo lost >&3; echo made >made");
    kill();
  }
}

}  // namespace
}  // namespace hkc::test
