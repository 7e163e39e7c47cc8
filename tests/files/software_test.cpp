// Repositories and environments go back if the job has made them, and are left alone if it found them.
#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "tests/files/shell_job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

constexpr const char* kMakeSoftware =
    "mkdir -p r/.git/refs/heads v/lib/site-packages v/bin; for f in r/f r/.git/HEAD r/.git/index "
    "v/pyvenv.cfg "
    "v/lib/site-packages/p.py v/bin/tool; do echo 1 >$f; done";
constexpr const char* kUpgrade = "echo 2 >v/lib/site-packages/p.py; echo 2 >v/bin/tool";
// As git replaces its files.
std::string replace(const std::string& path) {
  return fmt::format("echo 2 >{0}.lock; mv {0}.lock {0}", path);
}

// A base class, so that it is made before the job starts.
struct EarlierSoftware {
  EarlierSoftware() {
    run({{"/bin/sh", "-c", kMakeSoftware}, {}, earlier_.path()});
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }

  TempDir earlier_;
};

class Software : protected EarlierSoftware, public ShellJob {
 protected:
  std::string earlier(const std::string& name) const { return read_file(earlier_ / name).value(); }
};

TEST_F(Software, TheJobsOwnGoesBackThroughAnExecAndARestart) {
  const std::string empty = checkpoint();
  job(kMakeSoftware);
  const Listing made = tree();
  const std::string first = checkpoint();
  kill();
  restart(first);
  job("exec sh -c 'echo step 0; while read -r c; do eval \"$c\"; echo step $?; done'");
  const std::string second = checkpoint();
  job(replace("r/.git/HEAD") + "; echo 2 >r/f; " + kUpgrade);
  kill();
  EXPECT_EQ(rewind(second).status, 0);
  EXPECT_EQ(tree(), made);
  EXPECT_EQ(rewind(empty).status, 0);
  EXPECT_EQ(tree(), Listing());
}

TEST_F(Software, WhatWasThereIsLeftAloneAndANewIndexCostsNoRestart) {
  job("cd " + earlier_.path());
  const std::string image = checkpoint();
  job(replace("r/.git/index") + "; echo 2 >r/f; " + kUpgrade);
  kill();
  const Outcome outcome = rewind(image);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("repository")));
  EXPECT_EQ(earlier("r/f"), "1\n");
  for (const char* name : {"r/.git/index", "v/lib/site-packages/p.py", "v/bin/tool"})
    EXPECT_EQ(earlier(name), "2\n") << name;
}

TEST_F(Software, ANewHeadInAnEarlierRepositoryRefusesToUndoItsWorkTree) {
  job("cd " + earlier_.path());
  const std::string image = checkpoint();
  job(replace("r/.git/HEAD") + "; echo 2 >r/f");
  kill();
  const Outcome outcome = rewind(image);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("has changed " + earlier_ / "r/.git/HEAD"));
  EXPECT_EQ(earlier("r/f"), "2\n");
}

TEST_F(Software, ANewModeIsNoNewHead) {
  job("cd " + earlier_.path());
  const std::string image = checkpoint();
  job("chmod -R go-r r; echo 2 >r/f");
  kill();
  const Outcome outcome = rewind(image);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(earlier("r/f"), "1\n");
}

TEST_F(Software, ANewRefAloneIsAWarning) {
  job("cd " + earlier_.path());
  const std::string image = checkpoint();
  job(replace("r/.git/refs/heads/main") + "; echo 2 >result");
  kill();
  const Outcome outcome = rewind(image);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("has changed " + earlier_ / "r/.git/refs/heads/main"));
}

TEST_F(Software, WhatIsAppendedAgainToAnOpenFileThatIsLeftAloneIsNotWrittenTwice) {
  job("mkdir __pycache__; exec 7>>__pycache__/download; echo 1 >&7");
  const std::string image = checkpoint();
  for (const char* rest : {"echo 2 >&7", "echo 2 >&7; echo 3 >&7"}) {
    job(rest);
    kill();
    restart(image);
  }
  job("seq 2 4 >&7");
  EXPECT_EQ(contents("__pycache__/download"), "1\n2\n3\n4\n");
}

}  // namespace
}  // namespace hkc::test
