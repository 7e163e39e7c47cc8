// What becomes of sets while the job runs, and how the commands show them.
#include <thread>

#include "tests/levels/fixture.h"
#include "tests/support/child.h"

namespace hkc::store {
namespace {

using Keeping = LevelsTest;

void await_that(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + test::kPatience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) fail(error("it never happened"));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(LevelSettings, TakeTheDocumentedForms) {
  const auto every = [](const std::string& text) {
    const Result<Settings> parsed = apply_settings({}, {"HKC_LOCAL_DIR=/x", "HKC_LEVELS=" + text});
    return !parsed ? "bad"
                   : fmt::format("{} {} {} {}", parsed->levels.local, parsed->levels.partner,
                                 parsed->levels.parity, parsed->levels.shared);
  };
  EXPECT_EQ(every("local:1,partner:2,parity:4,shared:8"), "1 2 4 8");
  EXPECT_EQ(every(" Shared : 5 , parity "), "1 0 1 5");
  EXPECT_EQ(every("shared"), "0 0 0 1");
  for (const char* text :
       {"shared:2", "local:2,shared", "local,", "local,local", "disk", "local:0", "parity:-1", "local:", ","})
    EXPECT_EQ(every(text), "bad") << text;
  EXPECT_THAT(apply_settings({}, {"HKC_LEVELS=local"}).error().what, HasSubstr("HKC_LOCAL_DIR is not set"));
  for (const char* bad :
       {"HKC_PARITIES=8", "HKC_PARITIES=0", "HKC_GROUP_SIZE=33", "HKC_NODE=a/b", "HKC_LOCAL_KEEP=x"})
    EXPECT_FALSE(apply_settings({}, {bad})) << bad;
  EXPECT_EQ(apply_settings({}, {"HKC_FLUSH_RATE=1.5 MiB/s"})->flush_rate, 3U << 19);
}

TEST_F(Keeping, EachLevelHasItsFrequencyAndKeepsItsNewest) {
  Cluster& job = start(kEightOnFour, {"HKC_LEVELS=partner:3,parity:5,shared:4", "HKC_KEEP=2"});
  job.checkpoints(14);
  for (const char node : {'a', 'd'}) {
    EXPECT_THAT(Cluster::held(job.folder(node)), ElementsAre(10, 12, 13, 14));
    EXPECT_THAT(Cluster::held(job.folder(node, Level::partner)), ElementsAre(12));
    EXPECT_THAT(Cluster::held(job.folder(node, Level::parity)), ElementsAre(10));
  }
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(8, 12));
}

TEST_F(Keeping, SharedRetentionTreatsASetAsOne) {
  Cluster& job = start("aabb", {"HKC_KEEP=2"});
  job.checkpoints(2);
  ASSERT_EQ(restart("aabb", {}, job.shared() + "/" + job.name(0, 1)), 1);
  fs::copy(job.shared() + "/" + job.name(0, 2), job.shared() + "/mine.hkc");
  const std::string tail = job.shared() + "/" + job.name(3, 2) + ".tail-1";
  write_file(tail, "cut off").value();
  job.interrupted_checkpoint({3});
  job.checkpoints(1);
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(1, 2, 4)) << "an incomplete set does not count";
  job.checkpoints(1);
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(1, 4, 5));
  EXPECT_TRUE(fs::exists(job.shared() + "/mine.hkc"));
  EXPECT_FALSE(fs::exists(tail));
  job.assignments = {"HKC_MAX_BYTES=100k"};
  EXPECT_THAT(heard([&] { job.checkpoints(1); }), HasSubstr("more than HKC_MAX_BYTES"));
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(1, 6));
  job.assignments = {"HKC_KEEP=0"};
  job.checkpoints(4);
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(1, 6, 7, 8, 9, 10));
}

TEST_F(Keeping, BasesGoWithTheirDeltas) {
  Cluster& job = start("ab", {"HKC_LEVELS=partner:3,shared:7", "HKC_KEEP=1", "HKC_INCREMENTAL=3"});
  job.checkpoints(9);
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(5, 6, 7));
  EXPECT_THAT(Cluster::held(job.folder('a')), ElementsAre(9));
  job.checkpoints(4);
  EXPECT_THAT(Cluster::held(job.folder('a')), ElementsAre(9, 10, 11, 12, 13));
  EXPECT_THAT(Cluster::held(job.folder('a', Level::partner)), ElementsAre(9, 10, 11, 12));
}

TEST_F(Keeping, ACopyThatFailsCostsNoOlderOneAndIsMadeUpFor) {
  Cluster& job = start("abc", {"HKC_LEVELS=partner:2,parity:2,shared:2", "HKC_KEEP=1"});
  job.checkpoints(3);
  for (const char* fault : {"levels.write:error", "levels.publish:error"}) {
    arm_fault(fault);
    EXPECT_THAT(heard([&] { job.checkpoints(1); }),
                AllOf(HasSubstr("is not copied to partners: in node"),
                      HasSubstr("is not protected by parity"), HasSubstr("is not flushed: rank 0")));
    for (const Level level : {Level::partner, Level::parity, Level::shared})
      EXPECT_THAT(Cluster::held(job.folder('a', level)), ElementsAre(2));
  }
  job.checkpoints(1);
  arm_fault("none");
  job.checkpoints(1);
  for (const Level level : {Level::local, Level::partner, Level::parity, Level::shared})
    EXPECT_THAT(Cluster::held(job.folder('a', level)), ElementsAre(7));
}

TEST_F(Keeping, DamageIsNotCopiedOn) {
  Cluster& job = start("abc", {"HKC_LEVELS=partner:2,parity:2,shared:2", "HKC_KEEP=1", "HKC_INCREMENTAL=1"});
  job.checkpoints(3);
  spoil(job.folder('b') + "/" + job.name(1, 3), 4096 + 5000);
  EXPECT_THAT(heard([&] { job.checkpoints(1); }), HasSubstr("is not flushed: rank 1: " + job.folder('b')));
  EXPECT_FALSE(fs::exists(job.shared() + "/" + job.name(1, 3)));
  EXPECT_FALSE(fs::exists(job.folder('c', Level::partner) + "/" + job.name(1, 3)));
  job.lose("a");
  EXPECT_EQ(restart("abc"), 2) << said_;
}

// At one byte a second, the flush would take days.
TEST_F(Keeping, ASlowFlushDelaysNothingAndIsFinishedAtTheEnd) {
  Cluster& job = start("ab", {"HKC_LEVELS=partner,shared", "HKC_KEEP=1", "HKC_FLUSH_RATE=1"});
  for (int i = 0; i < 4; ++i) {
    const std::vector<uint64_t> only{job.start_checkpoint()};
    await_that([&] {
      return Cluster::held(job.folder('a', Level::partner)) == only && Cluster::held(job.folder('b')) == only;
    });
  }
  EXPECT_THAT(Cluster::held(job.shared()), IsEmpty());
  EXPECT_THAT(heard([&] { job.finish(); }),
              HasSubstr("flushed to the shared level: " + job.shared() + "/app-77-r*-000004.hkc"));
  EXPECT_THAT(Cluster::held(job.shared()), ElementsAre(4));
}

TEST_F(Keeping, TheSetBeforeAnExitGoesAsFarAsItCan) {
  Cluster& job = start("ab", {"HKC_LEVELS=local,shared", "HKC_FLUSH_RATE=1"});
  job.start_checkpoint();
  job.start_checkpoint(true);
  job.finish();
  EXPECT_EQ(restart("xy"), 2);

  Cluster& nodes_only = start("ab", {"HKC_LEVELS=parity:100"});
  nodes_only.start_checkpoint(true);
  nodes_only.finish();
  EXPECT_EQ(restart("ay"), 1);
}

TEST_F(Keeping, OneNodeHasNoPartnerSoTheSharedLevelStandsIn) {
  Cluster& job = start("aa", {"HKC_LEVELS=partner:2"});
  EXPECT_THAT(heard([&] { job.checkpoints(3); }), HasSubstr("all ranks are on one node"));
  EXPECT_EQ(restart("bb"), 2);
}

TEST_F(Keeping, ParitySendsEachPieceOnce) {
  Cluster& job = start("abcdef", {"HKC_LEVELS=parity", "HKC_PARITIES=2"});
  job.extent_bytes = 20'000;
  job.start_checkpoint();
  await_that([&] {
    return std::ranges::all_of(Placement("abcdef"), [&](char node) {
      return !Cluster::held(job.folder(node, Level::parity)).empty();
    });
  });
  uint64_t images = 0;
  for (uint32_t rank = 0; rank < 6; ++rank)
    images += fs::file_size(job.folder('a' + rank) + "/" + job.name(rank, 1));
  const uint64_t parity = fs::file_size(job.folder('a', Level::parity) + "/" + job.name(0, 1) + ".parity");
  EXPECT_NEAR(job.world().bytes_sent(), images + 3 * parity, 8000);
}

class SetCommands : public LevelsTest {
 protected:
  static test::Outcome hkc(std::vector<std::string> words, const std::string& node = "elsewhere") {
    words.insert(words.begin(), test::built("bin/hkc"));
    return test::run({words, {{"HKC_NODE", node}}});
  }
};

TEST_F(SetCommands, ShowASetAsOne) {
  Cluster& job = start("aabb", {});
  job.checkpoints(2);
  job.interrupted_checkpoint({1, 2});
  const std::string pattern = job.shared() + "/app-77-r*-00000";
  const std::string listed = hkc({"list", job.shared()}).out;
  EXPECT_EQ(std::ranges::count(listed, '\n'), 4) << listed;
  EXPECT_THAT(listed, testing::ContainsRegex(
                          "partial .*3.hkc \\(lacks ranks 1-2 of 4\\)\n.* full .*2.hkc \\(4 ranks\\)\n"));

  fs::copy(job.shared() + "/" + job.name(0, 3), job.shared() + "/keep.hkc");
  const std::string member = job.shared() + "/" + job.name(1, 2);
  for (const std::string& target : {member, pattern + "2.hkc", job.shared()}) {
    EXPECT_EQ(hkc({"verify", target}).out, pattern + "2.hkc: ok, all 4 ranks\n");
    EXPECT_THAT(hkc({"inspect", target}).out, AllOf(HasSubstr("2.hkc: 4 ranks"), HasSubstr("     3  b")));
  }
  EXPECT_THAT(hkc({"inspect", "--json", member}).out,
              AllOf(HasSubstr("\"missing\": []"), HasSubstr(job.name(3, 2))));
  EXPECT_THAT(hkc({"verify", pattern + "3.hkc"}).err, HasSubstr("lacks ranks 1-2"));
  EXPECT_EQ(hkc({"verify", pattern + "4.hkc"}).status, 1);

  for (const int64_t offset : {5000, 20}) {
    spoil(job.shared() + "/" + job.name(3, 2), offset);
    const test::Outcome damaged = hkc({"verify", member});
    EXPECT_EQ(damaged.status, 1);
    EXPECT_THAT(damaged.err, HasSubstr(job.name(3, 2) + ": damaged"));
  }
  EXPECT_THAT(hkc({"list", job.shared()}).out, HasSubstr("2.hkc (lacks rank 3 of 4)"));
}

TEST_F(SetCommands, SeeNodeLocalStorageAndFlushIt) {
  Cluster& job = start("aabbcc", {"HKC_LEVELS=partner", "HKC_INCREMENTAL=1"});
  job.checkpoints(2);
  EXPECT_THAT(hkc({"list", job.shared()}).out,
              testing::ContainsRegex("remote .*2.hkc \\(written on a, b, c\\)"));
  EXPECT_THAT(hkc({"list", job.shared()}, "b").out, HasSubstr("000002.hkc (2 of 6 ranks on this node)"));
  EXPECT_THAT(hkc({"verify", job.folder('b') + "/" + job.name(2, 2)}).out, HasSubstr("ok, the 2 of 6 ranks"));
  for (const char* node : {"a", "c"}) EXPECT_EQ(hkc({"flush", job.shared()}, node).status, 0);
  EXPECT_THAT(hkc({"flush", job.shared()}, "a").out, IsEmpty());
  EXPECT_EQ(restart("xxyyzz"), 2) << said_;
}

}  // namespace
}  // namespace hkc::store
