// The levels of a program without MPI, under the real library.
#include "tests/levels/fixture.h"
#include "tests/support/child.h"

namespace hkc::store {
namespace {

class WithoutMpi : public LevelsTest {
 protected:
  void launch(test::Environment env) {
    env.insert({{"LD_PRELOAD", test::built("lib/libhkc.so")},
                {"HKC_DIR", shared_},
                {"HKC_NODE", "a"},
                {"HKC_LOCAL_DIR", folder_ / "local"}});
    app_.emplace(test::Command{{test::built("programs/control_subject")}, env});
    ask("pid");
  }

  // Returns the program's next count.
  long resume(const std::string& node, const std::string& target = "") {
    app_.emplace(test::Command{{test::built("bin/hkc-restart"), target.empty() ? shared_ : target},
                               {{"HKC_NODE", node}}});
    return ask("count");
  }

  long ask(const std::string& command) {
    app_->write_input(command + "\n");
    return std::stol(app_->await_out(command + ": ").substr(command.size() + 2));
  }

  test::Outcome checkpoint(const std::string& flag = "--") {
    ask("count");
    return test::run({{test::built("bin/hkc"), "checkpoint", flag, std::to_string(app_->pid())}});
  }

  // Also waits for hkc-flush, which has the program's stderr.
  test::Outcome end() {
    app_->close_input();
    return app_->wait();
  }

  std::string local(const std::string& node = "a") const { return Folders::find(shared_, "", node).local; }

  const std::string shared_ = folder_ / "shared";
  std::optional<test::Child> app_;
};

TEST_F(WithoutMpi, WritesLocallyFlushesAndRestartsFromTheCheapest) {
  launch({{"HKC_LEVELS", "local:1,shared:2"}, {"HKC_KEEP", "1"}, {"HKC_INCREMENTAL", "1"}});
  for (int number = 1; number <= 5; ++number) {
    EXPECT_THAT(checkpoint().out, HasSubstr(local()));
    if (number % 2 == 0) app_->await_err("flushed to the shared level");
  }
  EXPECT_THAT(end().err, Not(HasSubstr("warning")));
  EXPECT_THAT(Cluster::held(local()), ElementsAre(5));
  EXPECT_THAT(Cluster::held(shared_), ElementsAre(3, 4));

  EXPECT_EQ(resume("a"), 6);
  EXPECT_THAT(end().err, HasSubstr("000005.hkc: from node-local storage"));
  EXPECT_EQ(resume("b"), 5);
  EXPECT_THAT(checkpoint().out, AllOf(HasSubstr(local("b")), HasSubstr("000006.hkc")));
  app_->await_err("flushed to the shared level");
  EXPECT_THAT(end().err,
              AllOf(HasSubstr("it was written on a"), HasSubstr("000004.hkc: from the shared folder")));

  // Named directly, a node-local image still belongs to its HKC_DIR.
  const std::string newest = local("b") + "/" + find_set(shared_)->path.substr(shared_.size() + 1);
  EXPECT_EQ(resume("b", newest), 7);
  EXPECT_THAT(checkpoint("--exit").out, HasSubstr(shared_));
  EXPECT_EQ(end().status, kExitCheckpointed);
}

TEST_F(WithoutMpi, ADamagedLocalImageGivesWayToItsSharedCopy) {
  launch({{"HKC_LEVELS", "local,shared"}});
  const std::string line = checkpoint().out;
  end();
  const std::string image = line.substr(0, line.size() - 1);
  spoil(image, fs::file_size(image) / 2);
  EXPECT_EQ(resume("a"), 2);
  EXPECT_THAT(end().err, AllOf(HasSubstr(image + ": damaged"), HasSubstr("from the shared folder")));
}

TEST_F(WithoutMpi, AFlushNeitherBlocksNorEntersACheckpointAndOutlivesTheProgram) {
  launch({{"HKC_LEVELS", "local,shared"}, {"HKC_FLUSH_RATE", "1"}, {"HKC_KEEP", "1"}});
  for (int i = 0; i < 4; ++i) ASSERT_EQ(checkpoint().status, 0);
  EXPECT_THAT(Cluster::held(shared_), IsEmpty());
  app_->signal(SIGKILL);
  EXPECT_THAT(app_->wait().err, Not(HasSubstr("warning")));
  EXPECT_THAT(Cluster::held(shared_), ElementsAre(4));

  EXPECT_EQ(resume("b"), 5);
  ASSERT_EQ(checkpoint().status, 0);
  ASSERT_EQ(checkpoint("--exit").status, 0);
  EXPECT_EQ(end().status, kExitCheckpointed);
  EXPECT_EQ(resume("c"), 8);
}

TEST_F(WithoutMpi, AProgramThatAdoptsOrphansWritesToTheSharedLevelItself) {
  launch({{"HKC_LEVELS", "local,shared:2"}});
  ASSERT_EQ(ask("adopt-orphans"), 0);
  for (const std::string& folder : {folder_ / "local", shared_, folder_ / "local"})
    EXPECT_THAT(checkpoint().out, HasSubstr(folder));
}

TEST_F(WithoutMpi, AnotherRunWithTheSamePidDoesNotTakeItsFlush) {
  launch({{"HKC_LEVELS", "local,shared:4"}});
  fs::create_directory(shared_);
  const image::WriterOptions other{.folder = shared_,
                                   .name = fmt::format("control_subject-{}", app_->pid()),
                                   .numbered = true,
                                   .sequence = 4};
  ASSERT_TRUE(image::Writer::create(other, {.run = "other"})->commit());
  checkpoint();
  end();
  EXPECT_THAT(Cluster::held(shared_), ElementsAre(4, 5));
}

TEST_F(WithoutMpi, LevelsThatNeedPeersAreRefused) {
  launch({{"HKC_LEVELS", "partner:2,shared:4"}});
  EXPECT_THAT(app_->await_err("warning"), HasSubstr("need the other ranks of an MPI job"));
  EXPECT_THAT(checkpoint().err, HasSubstr("only local and shared in HKC_LEVELS"));
}

}  // namespace
}  // namespace hkc::store
