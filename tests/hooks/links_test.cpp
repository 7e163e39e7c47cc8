// Files with several names, or none. The images are on the same file system, so hard links keep deleted ones.
#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

class Links : public HookedJob {
 protected:
  Links() : HookedJob(TempDir::Place::usual) {
    put("data", "old\n");
    start();
    checkpoint();
  }

  bool job_counts(const std::string& name, int links) {
    return order(fmt::format("system test $(stat -c %h {0}) = {1} && test $(find {0} -links {1}) = {0}", name,
                             links)) == 0;
  }
};

TEST_F(Links, ThoseOfTheHistoryDoNotShow) {
  const std::string first = image_;
  EXPECT_EQ(order("system ln data b && ln data c && echo new >>b && rm data"), 0);
  EXPECT_TRUE(job_counts("b", 2));
  checkpoint();
  EXPECT_EQ(order("links-after-unlink c"), 1);
  EXPECT_TRUE(job_counts("b", 1));
  EXPECT_EQ(order("links-after-unlink b"), 0);
  kill();
  image_ = first;
  restart();
  EXPECT_TRUE(job_counts("data", 1));
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Links, ThoseOfTheHistoryDoNotShowInLibcsWalks) {
  EXPECT_EQ(order("system mkdir d && ln data d/b && ln data c && rm data"), 0);
  EXPECT_EQ(order("links-in-walks d"), 222);
}

TEST_F(Links, AnOpenFileHasNoneOnceItIsDeleted) {
  EXPECT_EQ(order("links-after-unlink data"), 0);
  EXPECT_EQ(kill_and_restart().status, 0);
  EXPECT_EQ(contents("data"), "old\n");
}

TEST_F(Links, AFileThatWasMadeWithNoNameGoesBack) {
  if (order("nameless made") != 0) GTEST_SKIP() << "this file system has no O_TMPFILE";
  checkpoint();
  EXPECT_EQ(order("nameless"), 0);
  EXPECT_EQ(contents("made"), "new");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("made"), "old");
}

}  // namespace
}  // namespace hkc::test
