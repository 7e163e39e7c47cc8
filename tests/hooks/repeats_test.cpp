// Appends to a file that others append to as well, so that a restart can't cut it back.
#include <fstream>

#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

class RepeatedAppends : public HookedJob {
 protected:
  void begin(std::vector<std::string> argv = {built("programs/obey")}) {
    put("log", "old\n");
    start(std::move(argv));
    checkpoint();
  }
  void append_as_another(const char* text) const { std::ofstream(path("log"), std::ios::app) << text; }
  void order_all(std::initializer_list<const char*> lines) {
    for (const char* line : lines) EXPECT_EQ(order(line), 0) << line;
  }
  void crash() {
    kill();
    restart();
  }
  int count_warnings() {
    const std::string err = finish().err;
    int count = 0;
    for (size_t at = 0; (at = err.find("may hold both", at)) != std::string::npos; ++at) ++count;
    return count;
  }
};

TEST_F(RepeatedAppends, AreNotWrittenTwice) {
  begin();
  const auto lines = {"write log a|", "fwrite log b|", "writev log c|", "system echo d >>log"};
  for (const char* line : lines) {
    order_all({line});
    append_as_another("-");
  }
  for (int life = 0; life < 2; ++life) {
    crash();
    order_all(lines);
  }
  order_all({"write log a|"});
  EXPECT_EQ(count_warnings(), 0);
  EXPECT_EQ(contents("log"), "old\na\n-b\n-c\n-d\n-a\n");
}

TEST_F(RepeatedAppends, MayComeInOtherPieces) {
  begin();
  order_all({"write log one|tw"});
  append_as_another("-");
  order_all({"write log o|"});
  crash();
  order_all({"write log on", "writev log e|two|three|"});
  EXPECT_EQ(count_warnings(), 0);
  EXPECT_EQ(contents("log"), "old\none\ntw-o\nthree\n");
}

TEST_F(RepeatedAppends, GoOnFromACheckpointAmongThem) {
  begin();
  order_all({"write log a|", "write log a|", "write log b|"});
  append_as_another("other\n");
  crash();
  order_all({"write log a|"});
  checkpoint();
  order_all({"write log a|", "write log b|", "write log c|"});
  crash();
  order_all({"write log a|", "write log b|", "write log c|"});
  EXPECT_EQ(count_warnings(), 0);
  EXPECT_EQ(contents("log"), "old\na\na\nb\nother\nc\n");
}

TEST_F(RepeatedAppends, ThatDifferAreWrittenAsWholeLinesWithOneWarning) {
  begin();
  order_all({"write log same|", "write log hkc: a message|", "write log time ", "write log 1|"});
  append_as_another("other\n");
  crash();
  order_all({"write log same|", "write log time ", "write log 2|", "system echo more >>log"});
  EXPECT_EQ(count_warnings(), 1);
  EXPECT_EQ(contents("log"), "old\nsame\nhkc: a message\ntime 1\nother\ntime 2\nmore\n");
}

TEST_F(RepeatedAppends, ThatDifferFromThoseOfALaterLifeAreWarnedOfToo) {
  begin();
  order_all({"write log same|"});
  append_as_another("other\n");
  crash();
  order_all({"write log same|", "write log 1|"});
  append_as_another("other\n");
  crash();
  order_all({"write log same|", "write log 2|"});
  EXPECT_EQ(count_warnings(), 1);
}

// A limit on the file's size ends the program inside its write, and the test then completes that write.
TEST_F(RepeatedAppends, IncludeTheWriteInWhichTheJobDied) {
  begin();
  order_all({"write log a|"});
  append_as_another("other\n");
  child_->write_input("die-in log b|\n");
  EXPECT_EQ(child_->wait().status, 128 + SIGXFSZ);
  append_as_another("b\n");
  restart();
  order_all({"write log a|", "write log b|", "write log b|"});
  EXPECT_EQ(count_warnings(), 0);
  EXPECT_EQ(contents("log"), "old\na\nother\nb\nb\n");
}

TEST_F(RepeatedAppends, IncludeStandardOutput) {
  begin({"/bin/sh", "-c", "exec \"$0\" >>log", built("programs/obey")});
  order_all({"say a"});
  append_as_another("other\n");
  kill();
  child_.emplace(
      Command{{"/bin/sh", "-c", "exec \"$@\" >>log", "sh", built("bin/hkc-restart"), image_}, {}, folder_});
  order_all({"say a", "say b"});
  EXPECT_EQ(count_warnings(), 0);
  EXPECT_EQ(contents("log"), "old\na\nother\nb\n");
}

TEST_F(RepeatedAppends, AFolderThatHadToStayCanBeMadeOnceMore) {
  begin();
  order_all({"mkdir results"});
  put("results/theirs", "");
  crash();
  EXPECT_EQ(order("mkdir results"), 0);
  EXPECT_EQ(order("mkdir results"), EEXIST);
}

}  // namespace
}  // namespace hkc::test
