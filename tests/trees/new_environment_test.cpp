// hkc-restart --env.
#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

class NewEnvironment : public JobTest {
 protected:
  void restart_with(const Words& entries) {
    Words words{built("bin/hkc-restart"), checkpoint_and_exit()};
    for (const std::string& entry : entries) words.insert(words.end(), {"--env", entry});
    child_.emplace(Command{words, {}, folder_.path()});
    child_->write_input("\n");
    child_->await_out("alive");
  }
};

TEST_F(NewEnvironment, ReachesGetenvAndEnvironInEveryProcess) {
  start({built("programs/tree_environment")}, {{"OLD", "a"}, {"KEPT", "k"}});
  child_->await_out("ready");
  restart_with({"OLD=first", "NEW=x=y z", "OLD=b", "EMPTY="});
  EXPECT_THAT(finish().out, EndsWith("child: b, x=y z, k, ; 4 entries\nb\n"
                                     "parent: b, x=y z, k, ; 4 entries\nb\n"));
}

TEST_F(NewEnvironment, ReachesTheChildrenOfAShellThatHasItsOwnCopy) {
  start(script("echo ready; " + kAnswer +
               "echo $OLD; printenv OLD NEW; OLD=mine printenv OLD; env -i printenv NEW; "
               "env -u NEW printenv NEW; sh -c 'echo $OLD'"),
        {{"OLD", "a"}});
  child_->await_out("ready");
  restart_with({"OLD=b", "NEW=x"});
  restart_with({"OLD=c"});
  EXPECT_THAT(finish().out, EndsWith("alive\na\nc\nx\nmine\nc\n"));
}

TEST_F(NewEnvironment, LeavesPerlFreeToChangeItsOwn) {
  if (run({{"sh", "-c", "command -v perl"}}).status != 0) GTEST_SKIP() << "no perl";
  start({"perl", "-e",
         R"($| = 1; $ENV{A} = 1; print "ready\n"; print "alive\n" while <STDIN>;)"
         R"($ENV{A} = 2; $ENV{B} = 3; delete $ENV{PWD}; system "printenv", "A", "B", "NEW")"});
  child_->await_out("ready");
  restart_with({"NEW=x"});
  EXPECT_THAT(finish().out, EndsWith("alive\n2\n3\nx\n"));
}

TEST_F(NewEnvironment, IsRefusedForWhatIsNoAssignmentOrIsHkcsOwn) {
  for (const char* entry : {"NAME", "=value", "HKC_KEEP=1", "LD_PRELOAD=x.so"}) {
    const Outcome outcome = run({{built("bin/hkc-restart"), "--env", entry, folder_.path()}});
    EXPECT_EQ(outcome.status, 2) << entry;
    EXPECT_THAT(outcome.err, HasSubstr("--env"));
  }
}

}  // namespace
}  // namespace hkc::test
