// A file or folder that comes back as a copy shows the restarted program its old device and inode.
#include <gmock/gmock.h>

#include "tests/files/shell_job.h"

namespace hkc::test {
namespace {

// The images lie on tmpfs, so the undo has to copy a deleted file back.
class FileIdentity : public ShellJob {
 protected:
  FileIdentity() : ShellJob(TempDir::Place::memory) {
    other("mkdir -p job/sub; cd job; echo a >a; echo b >b; echo c >closed");
  }

  // `before` is a command in front of the program.
  void start(const std::string& paths, const std::string& before = "exec") {
    child_->write_input("cd job; " + before + " " + built("programs/remember_ids") + " " + paths + "\n");
    EXPECT_EQ(child_->await_out("changed:"), kNothing);
  }
  std::string ask(const std::string& line = "") {
    child_->write_input(line + "\n");
    return child_->await_out("changed:");
  }
  void resume(const std::string& image, const std::vector<std::string>& flags = {}) {
    child_.emplace(restart_command(image, flags));
  }
  // The originals live on, with the numbers that the copies are to show.
  void replace_by_copy() const { other("[ ! -d old ] || mv old older; mv job old; cp -a old job"); }

  static constexpr const char* kNothing = "changed:";
};

TEST_F(FileIdentity, OpenFilesAndTheWorkingDirectoryKeepTheirsAndNoTwoLookAlike) {
  start(". +a +b +sub closed");
  const std::string image = checkpoint();
  finish();
  replace_by_copy();
  resume(image);
  EXPECT_EQ(ask("twins"), "changed: closed(inode)");
}

TEST_F(FileIdentity, AChildInTheImageKeepsItsOwn) {
  start(". +a", "");
  const std::string image = checkpoint();
  finish();
  replace_by_copy();
  resume(image);
  EXPECT_EQ(ask("twins"), kNothing);
}

TEST_F(FileIdentity, FilesMayTakeEachOthersInodes) {
  start("+a +b");
  const std::string image = checkpoint();
  finish();
  // The old a is now b, and the old b is now another file.
  other("cd job; cp -p a new; cp -p b a; mv b third; mv a b; mv new a");
  resume(image);
  EXPECT_EQ(ask("twins"), kNothing);
}

TEST_F(FileIdentity, TheyLastThroughLaterRestarts) {
  start(". +a +b");
  std::string image = checkpoint();
  for (int round = 0; round < 2; ++round) {
    finish();
    replace_by_copy();
    resume(image);
    EXPECT_EQ(ask("twins"), kNothing);
    image = checkpoint();
  }
  // The files are closed now, and only their folder is made anew.
  ask("close");
  image = checkpoint();
  finish();
  other("mv job empty; mkdir job; mv empty/* job");
  resume(image);
  EXPECT_EQ(ask("twins"), kNothing);
}

TEST_F(FileIdentity, FindClimbsOutOfFoldersThatTheUndoHasMadeAnew) {
  other("for top in 1 2; do mkdir -p t/$top/a/b/c/d/e/f/g; touch t/$top/a/b/c/d/e/f/g/file; done");
  child_->write_input(R"(find t -type f -exec sh -c 'echo found; read -r line' \; && echo complete; rm -r t)"
                      "\n");
  child_->await_out("found");
  const std::string image = checkpoint();
  EXPECT_THAT(finish().out, testing::HasSubstr("complete"));
  // These take the inodes that have become free.
  other("cd job; seq 50 | xargs mkdir; cd ..; seq 50 | xargs mkdir");
  const Outcome outcome = rewind(image);
  EXPECT_THAT(outcome.out, testing::HasSubstr("found\ncomplete")) << outcome.err;
}

TEST_F(FileIdentity, TarSeesNoChangeInWhatTheUndoHasPutBack) {
  other("seq 200000 >job/sub/large");
  // The pipe holds tar back in the middle of the file.
  child_->write_input(
      "exec 3<&0; { tar c job && echo complete >&2; } | { head -c 20000 >/dev/null; echo reading; read -r "
      "line <&3; "
      "cat >/dev/null; }; rm -r job\n");
  child_->await_out("reading");
  const std::string image = checkpoint();
  EXPECT_THAT(finish().err, testing::HasSubstr("complete"));
  EXPECT_THAT(rewind(image).err, testing::HasSubstr("complete"));
}

TEST_F(FileIdentity, ARealChangeShowsInTheCtime) {
  start("+a +b");
  const std::string image = checkpoint();
  finish();
  replace_by_copy();
  other("chmod 700 job/a");
  resume(image);
  EXPECT_EQ(ask("times"), "changed: a(ctime)");
  other("touch -r old/b job/b");
  EXPECT_EQ(ask("times"), "changed: a(ctime) b(ctime)");
}

TEST_F(FileIdentity, ACopyOnAnotherFileSystemLeavesTheRestOfTheOldOneAlone) {
  other("touch outside; mkdir job/sub/deep");
  start(". sub +sub/deep " + folder_ / "outside");
  const std::string image = checkpoint();
  finish();
  const TempDir elsewhere(TempDir::Place::memory);
  other("cp -a job " + elsewhere / "job");
  resume(image, {"--map", folder_ / "job=" + elsewhere / "job"});
  EXPECT_EQ(ask(), kNothing);
}

TEST_F(FileIdentity, AFileSystemWithANewNumberKeepsItsOldOneAsAWhole) {
  other("mkdir disk");
  const auto on_a_node = [&](const std::string& rest) {
    const std::string script = "mount -t tmpfs none disk && cp -a job disk && cd disk/job && " + rest;
    return Command{{"unshare", "-Urm", "sh", "-c", script}, {{"HKC_DIR", images_.path()}}, folder_.path()};
  };
  if (run(on_a_node(":")).status != 0) GTEST_SKIP() << "needs user namespaces";
  finish();
  child_.emplace(on_a_node("exec env LD_PRELOAD=" + built("lib/libhkc.so") + " " +
                           built("programs/remember_ids") + " . +a closed sub"));
  child_->await_out("changed:");
  const std::string image = checkpoint();
  // The first node's file system keeps its number taken meanwhile.
  const Outcome outcome = run(on_a_node("echo | " + built("bin/hkc-restart") + " " + image));
  EXPECT_THAT(outcome.out, testing::StartsWith(kNothing)) << outcome.err;
  EXPECT_THAT(outcome.out, testing::Not(testing::ContainsRegex("device|unclear")));
}

TEST_F(FileIdentity, SqliteGoesOnWritingADatabaseThatTheUndoHasCopiedBack) {
  if (run({{"/bin/sh", "-c", "python3 -c 'import sqlite3'"}}).status != 0) GTEST_SKIP() << "needs Python";
  child_->write_input(
      R"py(exec python3 -c "import os, sqlite3; c = sqlite3.connect('a.db', isolation_level=None); )py"
      R"py(c.execute('create table t(i)'); print('ready', flush=True); os.read(0, 1); )py"
      R"py(c.execute('insert into t values(7)'); print(c.execute('select * from t').fetchall()); )py"
      R"py(os.remove('a.db')")py"
      "\n");
  child_->await_out("ready");
  const std::string image = checkpoint();
  EXPECT_THAT(finish().out, testing::HasSubstr("[(7,)]"));
  // Or the copy might get the inode that has just become free.
  other("seq 50 | xargs touch");
  const Outcome outcome = rewind(image);
  EXPECT_THAT(outcome.out, testing::HasSubstr("[(7,)]")) << outcome.err;
}

}  // namespace
}  // namespace hkc::test
