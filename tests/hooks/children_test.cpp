// Children share the job's history, or else are watched.
#include <fcntl.h>
#include <sys/resource.h>

#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

class Children : public HookedJob {
 protected:
  Children() {
    put("data", "old\n");
    start();
    checkpoint();
  }

  void expect_refusal_for(const std::string& name) {
    const Outcome restarted = kill_and_restart();
    EXPECT_EQ(restarted.status, 125);
    EXPECT_NE(restarted.err.find(path(name)), std::string::npos) << restarted.err;
  }

  const std::string static_writer_ = built("programs/static_writer");
};

TEST_F(Children, JoinHoweverTheyAreStarted) {
  const std::string append = " echo \"'$0'\" >>data";
  std::string expected = "old\n";
  for (const bool has_environment : {true, false}) {
    if (!has_environment) order("clearenv");
    for (const std::string verb : {"system", "popen", "spawn", "vfork"}) {
      EXPECT_EQ(order(verb + append), 0) << verb;
      expected += verb == "system" || verb == "popen" ? "'sh'\n" : "'/bin/sh'\n";
    }
  }
  EXPECT_EQ(contents("data"), expected);
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, StartFromAThreadWithTheSmallestStack) {
  for (const bool has_environment : {true, false}) {
    if (!has_environment) order("clearenv");
    for (const char* verb : {"system", "popen", "spawn", "vfork"})
      EXPECT_EQ(order(fmt::format("small-stack {} echo new >>data", verb)), 0) << verb;
  }
  EXPECT_EQ(order("small-stack spawn-to-out " + static_writer_), 0);
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, JoinWhenStartedWithAPidfd) {
  const int result = order("pidfd-spawn echo new >>data");
  if (result == ENOSYS) GTEST_SKIP() << "this kernel has no pidfds";
  EXPECT_EQ(contents("data"), "old\nnew\n");
  EXPECT_EQ(kill_and_restart().status, 0);
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, AStaticOneWithAPidfdIsWatched) {
  const int result = order("pidfd-spawn-on-data " + static_writer_);
  if (result == ENOSYS) GTEST_SKIP() << "this kernel has no pidfds";
  EXPECT_EQ(result, 0);
  expect_refusal_for("data");
}

TEST_F(Children, JoinWhenRunThroughTheLoader) {
  for (const char* options : {"", "--library-path /nowhere"})
    EXPECT_EQ(order(fmt::format("system env -i /lib64/ld-linux-x86-64.so.2 {} /bin/sh -c 'echo new >>data'",
                                options)),
              0);
  EXPECT_EQ(contents("data"), "old\nnew\nnew\n");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, GivingUpRootRefusesTheRestart) {
  // For anybody else the call fails, and so prevents nothing.
  const bool is_root = geteuid() == 0;
  order("seteuid 12345");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, is_root ? 125 : 0);
  EXPECT_EQ(restarted.err.find("as another user") != std::string::npos, is_root) << restarted.err;
}

TEST_F(Children, GivingUpRootForFilesRefusesTheRestart) {
  order("setfsuid 12345");
  EXPECT_EQ(kill_and_restart().status, geteuid() == 0 ? 125 : 0);
}

TEST_F(Children, AnotherRootFolderRefusesTheRestart) {
  order("chroot /");
  EXPECT_NE(order("chroot missing"), 0);
  kill();
  restart();
  const bool has_changed = order("chroot .") == 0;
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, has_changed ? 125 : 0);
  EXPECT_EQ(restarted.err.find("another root folder") != std::string::npos, has_changed) << restarted.err;
}

TEST_F(Children, JoinAfterARestartToo) {
  for (int life = 0; life < 2; ++life) {
    EXPECT_EQ(order("system echo new >>data"), 0);
    EXPECT_EQ(contents("data"), "old\nnew\n");
    kill();
    restart();
  }
  EXPECT_EQ(finish().status, 0);
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, SeeOnlyTheEnvironmentThatTheyWereGiven) {
  EXPECT_EQ(order("system env -i A=1 LD_PRELOAD=libm.so.6 env >data; env -i sh -c 'exec env -u PWD' >>data"),
            0);
  EXPECT_EQ(contents("data"), "A=1\nLD_PRELOAD=libm.so.6\n");
}

TEST_F(Children, AStaticOneThatChangesNothingPreventsNoRestart) {
  EXPECT_EQ(order("system '" + static_writer_ + "'"), 0);
  EXPECT_EQ(order("write data new|"), 0);
  put("from-elsewhere", "");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Children, AStaticOnesOutputIsUndone) {
  EXPECT_EQ(order("system '" + static_writer_ + "' 1<>data"), 0);
  EXPECT_EQ(order("spawn-to-out " + static_writer_), 0);
  EXPECT_EQ(contents("data") + contents("out"), "xld\nx");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old\n");
  EXPECT_FALSE(std::filesystem::exists(path("out")));
}

TEST_F(Children, AFileThatAStaticOneChangedIsRefusedByName) {
  EXPECT_EQ(order("system mkdir elsewhere; cd elsewhere; '" + static_writer_ + "' '" + path("data") + "'"),
            0);
  expect_refusal_for("data");
}

TEST_F(Children, AFileThatAStaticOneMadeIsRefusedByName) {
  EXPECT_EQ(order("vfork exec '" + static_writer_ + "' made"), 0);
  expect_refusal_for("made");
}

TEST_F(Children, ARestartChecksAStaticOneThatNobodyWaitedFor) {
  child_->write_input("system '" + static_writer_ + "' data & exec sleep 1000\n");
  while (contents("data") == "old\n") sched_yield();
  ::kill(-child_->pid(), SIGKILL);
  expect_refusal_for("data");
}

TEST_F(Children, AStaticOnesAppendToAnOpenLogIsRefusedByName) {
  kill();
  start({"/bin/sh", "-c",
         "exec 3>>data; echo result >&2; while read -r c; do eval \"$c\"; echo result $? >&2; done"});
  checkpoint();
  EXPECT_EQ(order("'" + static_writer_ + "' >&3"), 0);
  expect_refusal_for("data");
}

// A file that is in none of the folders that are listed. Only the script names it to the static program.
class FileElsewhere : public Children {
 protected:
  FileElsewhere() { write_file(file_, "old").value(); }

  void make_script(const std::string& argument) const {
    put("script", fmt::format("#!{} {}\n", static_writer_, argument));
    std::filesystem::permissions(path("script"), std::filesystem::perms::owner_all);
  }
  void expect_refusal(const std::string& words) {
    EXPECT_EQ(read_file(file_).value(), "xld");
    const Outcome restarted = kill_and_restart();
    EXPECT_EQ(restarted.status, 125);
    EXPECT_NE(restarted.err.find(words), std::string::npos) << restarted.err;
  }

  const std::string file_ = std::filesystem::canonical(top_.path()) / "elsewhere";
};

TEST_F(FileElsewhere, IsWatchedIfTheProgramsTextNamesIt) {
  make_script("../elsewhere");
  EXPECT_EQ(order("system ./script"), 0);
  expect_refusal(file_);
}

TEST_F(FileElsewhere, IsWatchedIfAVariableNamesIt) {
  std::filesystem::create_symlink(file_, path("link"));
  make_script("link");
  EXPECT_EQ(order("system OUT='" + file_ + "' ./script"), 0);
  expect_refusal(file_);
}

TEST_F(FileElsewhere, ShowsInTheChildsCountOfBlocks) {
  const auto blocks = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_oublock;
  };
  make_script("./../elsewhere");
  const long before = blocks();
  put("probe", "x");
  if (blocks() == before) GTEST_SKIP() << "this file system counts no blocks";
  ASSERT_EQ(fsync(open_file(file_, O_RDONLY).value().get()), 0);
  EXPECT_EQ(order("system ./script; true"), 0);
  expect_refusal("script has written files that hkc can't see");
}

TEST_F(Children, ALaterImageIsNotRefusedForAStaticOne) {
  EXPECT_EQ(order("system '" + static_writer_ + "' data"), 0);
  checkpoint();
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
}

}  // namespace
}  // namespace hkc::test
