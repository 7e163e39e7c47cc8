// Losses and damage, and what a restart makes of them.
#include <bit>
#include <numeric>
#include <random>
#include <set>

#include "src/store/levels/erasure.h"
#include "src/store/levels/placement.h"
#include "tests/levels/fixture.h"

namespace hkc::store {
namespace {

using Recovery = LevelsTest;

// Nodes are the bits of a mask, from 'a' up.
std::string nodes_in(unsigned mask) {
  std::string nodes;
  for (char node = 'a'; mask != 0; mask >>= 1, ++node) {
    if (mask & 1) nodes += node;
  }
  return nodes;
}

Placement with_spares(Placement placement, std::string_view lost) {
  for (char& node : placement) node += lost.find(node) == std::string_view::npos ? 0 : 'n' - 'a';
  return placement;
}

// By a slow multiplication of its own, so that a change of ISA-L or of the matrix can't strand parity files.
TEST(Code, IsTheOneThatTheFormatNames) {
  const auto times = [](unsigned a, unsigned b) {
    unsigned product = 0;
    for (; b != 0; b >>= 1, a = a & 0x80 ? (a << 1 ^ 0x11d) : a << 1) product ^= b & 1 ? a : 0;
    return product;
  };
  constexpr unsigned kData = 5;
  alignas(64) std::array<std::array<char, 64>, kData + 3> blocks{};
  std::vector<char*> buffers;
  buffers.reserve(blocks.size());
  for (auto& block : blocks) buffers.push_back(block.data());
  for (unsigned j = 0; j < kData; ++j) blocks[j][j] = 1;
  Coder({kData, 3, {0, 1, 2, 3, 4}, {5, 6, 7}}, std::vector(kData, true)).apply(64, buffers.data());
  for (unsigned p = 0; p < 3; ++p) {
    for (unsigned j = 0; j < kData; ++j)
      EXPECT_EQ(times(static_cast<unsigned char>(blocks[kData + p][j]), (kData + p) ^ j), kData ^ j);
  }
}

TEST(Groups, SpanNodesAndTakeEveryRank) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const unsigned node_count = 2 + random() % 20;
    const bool even = round % 2 == 0;
    std::vector<std::string> names(node_count * (1 + random() % 8));
    for (size_t rank = 0; rank < names.size(); ++rank)
      names[rank] = std::to_string((even || rank < 2 ? rank : random()) % node_count);
    const RankClasses nodes(names);
    const unsigned size = 2 + random() % 10;
    const unsigned parities = 1 + random() % (size - 1);
    std::multiset<uint32_t> seen;
    for (const Ranks& group : parity_groups(nodes, size, parities)) {
      std::set<std::string> own;
      for (const uint32_t rank : group) own.insert(names[rank]), seen.insert(rank);
      ASSERT_EQ(own.size(), group.size());
      ASSERT_LE(group.size(), std::max(size, 2 * parities + 1));
      ASSERT_GE(group.size(), even ? std::min(parities + 1, node_count) : 1);
    }
    for (uint32_t rank = 0; rank < names.size(); ++rank) {
      ASSERT_EQ(seen.count(rank), 1U);
      ASSERT_NE(names[partner_of(nodes, rank)], names[rank]);
    }
  }
}

struct Scheme {
  unsigned parities;
  unsigned deltas;
};

class EveryLoss : public LevelsTest, public testing::WithParamInterface<Scheme> {};

// Checkpoint 9 is only local, 8 has partners, 6 has parity and 5 is shared.
TEST_P(EveryLoss, OfEightRanksOnFourNodesRestartsFromTheNewestLevelThatSurvives) {
  const auto [parities, deltas] = GetParam();
  Cluster& job = start(kEightOnFour,
                       {"HKC_LEVELS=local:1,partner:8,parity:6,shared:5", "HKC_LOCAL_KEEP=1",
                        fmt::format("HKC_PARITIES={}", parities), fmt::format("HKC_INCREMENTAL={}", deltas)});
  EXPECT_THAT(heard([&] { job.checkpoints(9); }), Not(HasSubstr("warning")));
  save_disks();
  for (unsigned mask = 0; mask < 16; ++mask) {
    const std::string lost = nodes_in(mask);
    const bool neighbours = (mask & (mask << 1 | mask >> 3)) != 0;
    const int expected = mask == 0 ? 9 : !neighbours ? 8 : lost.size() <= parities ? 6 : 5;
    Placement survivors = kEightOnFour;
    const std::string left = mask == 15 ? "z" : nodes_in(~mask & 15);
    for (size_t rank = 0; rank < survivors.size(); ++rank) survivors[rank] = left[rank % left.size()];
    // The nodes come back empty; spares replace them and the order changes; the job crowds onto the rest.
    for (const Placement& placement : {Placement(kEightOnFour), with_spares("dcbadcba", lost), survivors}) {
      restore_disks();
      job.lose(lost);
      ASSERT_EQ(restart(placement), expected) << "lost " << lost << ", on " << placement << "\n" << said_;
      EXPECT_THAT(said_, HasSubstr(expected == 9   ? "from node-local storage"
                                   : expected == 8 ? "from partner copies"
                                   : expected == 6 ? "rebuilt from parity"
                                                   : "from the shared folder"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryLoss, testing::Values(Scheme{1, 0}, Scheme{2, 2}, Scheme{3, 1}),
                         [](const auto& info) {
                           return fmt::format("{}parities{}deltas", info.param.parities, info.param.deltas);
                         });

TEST_F(Recovery, ParityAloneRebuildsUpToItsStrengthAndNoMore) {
  for (const auto& [placement, parities] : {std::pair{kEightOnFour, 1}, {"abcdef", 3}, {"ab", 1}}) {
    Cluster& job = start(placement, {"HKC_LEVELS=parity", fmt::format("HKC_PARITIES={}", parities)});
    job.checkpoints(1);
    save_disks();
    for (unsigned mask = 1; mask < 2U << (Placement(placement).back() - 'a'); ++mask) {
      restore_disks();
      job.lose(nodes_in(mask));
      ASSERT_EQ(restart(placement), std::popcount(mask) <= parities ? 1 : -1) << nodes_in(mask) << "\n"
                                                                              << said_;
    }
  }
}

TEST_F(Recovery, SaysWhatItDid) {
  Cluster& job = start(kEightOnFour, {"HKC_LEVELS=parity"});
  job.checkpoints(1);
  job.lose("b");
  ASSERT_EQ(restart("aaeeddcc"), 1);
  EXPECT_EQ(
      said_,
      "hkc: restarting from app-77-r*-000001.hkc: ranks 4-7 fetched from other nodes; ranks 2-3 rebuilt from "
      "parity; ranks 0-1 from node-local storage\n");
}

TEST_F(Recovery, SaysExactlyWhatIsMissing) {
  Cluster& job = start(kEightOnFour, {"HKC_LEVELS=parity"});
  job.checkpoints(1);
  ASSERT_EQ(restart("aaeeffdd"), -1);
  EXPECT_THAT(said_, HasSubstr("app-77-r*-000001.hkc: no level has an intact copy of the image of ranks 2-5; "
                               "a parity group of 4 has lost ranks 2, 4, and can rebuild 1; "
                               "a parity group of 4 has lost ranks 3, 5, and can rebuild 1; "
                               "it was written on b, c, which this job does not have"));
  EXPECT_EQ(restart("wwxxyyzz"), -1);
  EXPECT_THAT(said_, HasSubstr("ranks 0-7; it was written on a, b, c, d"));
  EXPECT_EQ(restart("aabbffdd"), 1) << "the failed tries must have harmed nothing";
}

TEST_F(Recovery, NamesALostBase) {
  Cluster& job = start("ab", {"HKC_INCREMENTAL=1"});
  job.checkpoints(4);
  fs::remove(job.shared() + "/" + job.name(1, 3));
  EXPECT_EQ(restart("ab"), 2);
  EXPECT_THAT(
      said_, HasSubstr("000004.hkc: no level has an intact copy of the base app-77-r*-000003.hkc of rank 1"));
}

TEST_F(Recovery, DamageCountsAsALossWhereverItIs) {
  Cluster& job =
      start(kEightOnFour, {"HKC_LEVELS=partner,parity,shared", "HKC_PARITIES=2", "HKC_INCREMENTAL=1"});
  job.checkpoints(2);
  save_disks();
  for (const uint64_t sequence : {1, 2}) {
    // In the header, the data and the index.
    for (const int64_t offset : {20, 4096 + 900, -9}) {
      SCOPED_TRACE(fmt::format("image {}, byte {}", sequence, offset));
      const std::string name = "/" + job.name(2, sequence);
      const std::string parity = "/" + job.name(4, sequence) + ".parity";
      const std::vector<std::pair<std::string, std::string>> steps{
          {job.folder('b') + name, "rank 2 from partner copies"},
          {job.folder('c', Level::partner) + name, "rank 2 rebuilt from parity"},
          {job.folder('c', Level::parity) + parity, "rank 2 rebuilt from parity"}};
      for (size_t count = 1; count <= steps.size(); ++count) {
        restore_disks();
        for (size_t i = 0; i < count; ++i) spoil(steps[i].first, offset);
        ASSERT_EQ(restart(kEightOnFour), 2) << said_;
        EXPECT_THAT(said_,
                    AllOf(HasSubstr(steps[count - 1].second), HasSubstr(steps[0].first + ": damaged")));
      }
      restore_disks();
      spoil(steps[0].first, offset);
      spoil(steps[1].first, offset);
      for (const uint32_t rank : {0, 2, 4, 6}) {
        const std::string path =
            job.folder(kEightOnFour[rank], Level::parity) + "/" + job.name(rank, sequence) + ".parity";
        spoil(path, offset);
        spoil(path, fs::file_size(path) * 3 / 4);
      }
      ASSERT_EQ(restart(kEightOnFour), 2) << said_;
      EXPECT_THAT(said_, HasSubstr("rank 2 from the shared folder"));
    }
  }
}

TEST_F(Recovery, ImagesOfManyBlocks) {
  Cluster& job = start("abcd", {"HKC_LEVELS=partner,parity,shared", "HKC_PARITIES=2"});
  job.extent_bytes = 900'001;
  job.compression = {Compression::Mode::fixed, 1};
  job.checkpoints(1);
  const std::string name = "/" + job.name(1, 1);
  const std::string image = read_file(job.folder('b') + name).value();
  ASSERT_GT(image.size(), 5U << 20);
  EXPECT_TRUE(read_file(job.shared() + name).value() == image);
  job.lose("bc");
  ASSERT_EQ(restart("abcd"), 1);
  EXPECT_THAT(said_, HasSubstr("rank 2 from partner copies; rank 1 rebuilt from parity"));
  EXPECT_TRUE(read_file(job.folder('b') + name).value() == image);
}

TEST_F(Recovery, AGroupTooLargeForOneWave) {
  const Placement placement = "abcdefghijklmnopqrstuvwxyz";
  Cluster& job = start(placement, {"HKC_LEVELS=parity", "HKC_GROUP_SIZE=32", "HKC_PARITIES=13"});
  job.checkpoints(1);
  job.lose("bcdhijkqrsvwz");
  EXPECT_EQ(restart(placement), 1) << said_;
}

TEST_F(Recovery, AnUnevenJobSurvivesTheLossOfAnyNode) {
  Cluster& job = start("aaaabbc", {"HKC_LEVELS=parity", "HKC_PARITIES=2"});
  EXPECT_THAT(heard([&] { job.checkpoints(1); }),
              HasSubstr("parity survives the loss of 1, not of HKC_PARITIES (2)"));
  save_disks();
  for (const char* node : {"a", "b", "c"}) {
    restore_disks();
    job.lose(node);
    EXPECT_EQ(restart("aaaabbc"), 1) << said_;
  }
}

TEST_F(Recovery, AHalfDoneFlushHelpsParity) {
  Cluster& job = start("abcd", {"HKC_LEVELS=parity,shared"});
  job.checkpoints(1);
  for (const uint32_t rank : {0, 1, 3}) fs::remove(job.shared() + "/" + job.name(rank, 1));
  job.lose("b");
  fs::remove(job.folder('c') + "/" + job.name(2, 1));
  EXPECT_EQ(restart("abcd"), 1) << said_;
}

TEST_F(Recovery, AFullDiskIsNoReasonToGoBack) {
  Cluster& job = start("ab", {"HKC_LEVELS=partner:1,shared:2"});
  job.checkpoints(2);
  job.lose("b");
  arm_fault("levels.write:error");
  EXPECT_EQ(restart("ab"), 2) << said_;
  EXPECT_THAT(said_, HasSubstr("rank 1 from the shared folder"));
  arm_fault("none");
  job.checkpoints(1);
  job.lose("b");
  arm_fault("levels.write:error");
  EXPECT_EQ(restart("ab"), -1);
  EXPECT_THAT(said_, HasSubstr("checkpoint 3 is not lost, but can't be rebuilt here: rank 1 on b"));
}

TEST_F(Recovery, AnIncompleteSetIsPassedOver) {
  for (const char* levels : {"HKC_LEVELS=shared", "HKC_LEVELS=local"}) {
    Cluster& job = start("aabb", {levels});
    EXPECT_EQ(restart("aabb"), 0);
    job.interrupted_checkpoint({0});
    EXPECT_EQ(restart("aabb"), 0) << "there never was a checkpoint";
    job.checkpoints(1);
    job.interrupted_checkpoint({1, 2});
    EXPECT_EQ(newest_checkpoint(job.settings('a'), job.shared()).value()->sequence, 2U);
    EXPECT_EQ(restart("aabb"), 2);
    EXPECT_THAT(
        said_,
        HasSubstr(
            "passing over app-77-r*-000003.hkc: no level has an intact copy of the image of ranks 1-2"));
  }
}

TEST_F(Recovery, ImagesOfTwoLivesNeverMakeOneSet) {
  Cluster& job = start("ab", {"HKC_LEVELS=local,shared"});
  job.checkpoints(1);
  job.interrupted_checkpoint({0});
  ASSERT_EQ(restart("cd"), 1);
  job.interrupted_checkpoint({1});
  ASSERT_TRUE(fs::exists(job.folder('c') + "/" + job.name(0, 2)) &&
              fs::exists(job.folder('b') + "/" + job.name(1, 2)));
  EXPECT_EQ(restart("cb"), 1);
}

TEST_F(Recovery, AWrongRankCountIsAnError) {
  for (const char* levels : {"HKC_LEVELS=shared", "HKC_LEVELS=local"}) {
    Cluster& job = start("aabb", {levels});
    job.checkpoints(1);
    for (const char* placement : {"aa", "aabbcc", "z"}) {
      EXPECT_EQ(restart(placement), -1);
      EXPECT_EQ(said_, fmt::format("app-77-r*-000001.hkc has 4 ranks, but this job has {}; restart it with 4 "
                                   "ranks, as with mpirun -np 4",
                                   strlen(placement)));
    }
    EXPECT_THAT(recover({}, job.shared()).error().message(),
                HasSubstr("is of an MPI job; restart it with 4 ranks"));
  }
}

TEST_F(Recovery, FindsOneJobsCheckpointsAndPassesOverThoseItIsToldTo) {
  Cluster& job = start("ab", {"HKC_LEVELS=local:1,shared:2"});
  job.checkpoints(3);
  Cluster other(root_, "ab", {"HKC_LEVELS=local", "HKC_KEEP=1"});
  other.job = "other", other.stem = "app-78", other.run = "22222222-run";
  other.checkpoints(5);
  EXPECT_EQ(restart("ab"), 5);
  EXPECT_EQ(restart("ab", {.job = "job"}), 3);
  EXPECT_EQ(
      restart("ab", {.job = "job", .accept = [](const Checkpoint& each) { return each.sequence != 3; }}), 2);
  EXPECT_EQ(restart("ab", {.job = "third"}), 0);
  EXPECT_EQ(restart("ba", {}, job.folder('b') + "/" + job.name(1, 1)), 1);
  EXPECT_EQ(restart("ab", {}, job.shared() + "/app-77-r*-000002.hkc"), 2);
  EXPECT_EQ(restart("ab", {}, job.shared() + "/" + job.name(0, 9)), -1);
  EXPECT_EQ(restart("xy", {.job = "job"}), 2);
  EXPECT_EQ(restart("xy", {.job = "other"}), -1) << "lost is not the same as none";
  EXPECT_EQ(newest_checkpoint({}, job.shared(), {.job = "other"}).value()->sequence, 5U);
  EXPECT_FALSE(newest_checkpoint({}, job.shared(), {.job = "third"}).value());
}

TEST_F(Recovery, NodeLocalImagesBelongToTheirSharedFolder) {
  Cluster& job = start("ab", {"HKC_LEVELS=local"});
  job.checkpoints(1);
  fs::permissions(job.folder('b'), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(restart("ab"), -1) << "anyone could have put an image there";
  EXPECT_THAT(next_destination(job.settings('b'), {job.run, job.stem, 0}, 0, false).error().what,
              HasSubstr("is not this user's alone"));
  fs::remove_all(job.shared());
  EXPECT_EQ(restart("ab"), 0);
}

TEST_F(Recovery, LooksInTheLocalFolderThatWasLastUsed) {
  Cluster& job = start("ab", {"HKC_LEVELS=local"});
  job.checkpoints(1);
  job.assignments.push_back("HKC_LOCAL_DIR=" + root_ + "/other-disk");
  job.checkpoints(1);
  EXPECT_EQ(restart("ab"), 2) << said_;
}

TEST_F(Recovery, AProcessOnNoneOfTheNodesKnowsTheirCheckpointsOrThatItCantTell) {
  Cluster& job = start("ab", {"HKC_LEVELS=local", "HKC_KEEP=2"});
  job.checkpoints(4);
  const auto newest_below = [&](uint64_t limit) {
    return newest_checkpoint({}, job.shared(),
                             {.accept = [limit](const Checkpoint& each) { return each.sequence < limit; }});
  };
  EXPECT_EQ(newest_below(4).value().value_or(Checkpoint{}).sequence, 3U);
  EXPECT_FALSE(newest_below(3).value());
  const std::string note = job.shared() + "/app-77-11111111.newest";
  fs::remove(note);
  fs::create_symlink(note, note);
  EXPECT_THAT(newest_below(9).error().what, HasSubstr("can't tell whether there is a checkpoint"));
}

TEST_F(Recovery, ARankThatIsShortOfMemoryLeavesNoneWaiting) {
  Cluster& job = start("abc", {"HKC_LEVELS=parity"});
  job.checkpoints(1);
  arm_fault("levels.memory:error");
  job.lose("b");
  EXPECT_EQ(restart("abc"), -1);
  EXPECT_THAT(said_, HasSubstr("is not lost"));
  EXPECT_THAT(heard([&] { job.checkpoints(1); }), HasSubstr("can't get"));
}

// A job lives through many failures, each within its code's strength, and is killed while it copies.
TEST_F(Recovery, ManyLives) {
  const char* rounds = getenv("TEST_LIVES");
  std::mt19937 random(7);
  for (int left = rounds ? std::stoi(rounds) : 20; left > 0; left -= 10) {
    Placement placement = "aabbccddee";
    const unsigned parities = 1 + random() % 2;
    Cluster& job =
        start(placement,
              {random() % 2 ? "HKC_LEVELS=parity:2,shared:7" : "HKC_LEVELS=parity:2,partner:3", "HKC_KEEP=1",
               fmt::format("HKC_PARITIES={}", parities), fmt::format("HKC_INCREMENTAL={}", random() % 4)});
    for (int life = 0; life < 10; ++life) {
      uint64_t safe = 0;
      heard([&] {
        do {
          safe = job.start_checkpoint();
          job.finish();
        } while (safe % 2 != 0);
        job.world().end(random() % 400);
        for (unsigned more = random() % 4; more > 0; --more) job.start_checkpoint();
        job.kill();
      });
      for (unsigned lost = 0; lost < parities; ++lost) job.lose(std::string(1, 'a' + random() % 5));
      std::ranges::shuffle(placement, random);
      ASSERT_GE(restart(placement), static_cast<int>(safe)) << left << " " << life << "\n" << said_;
    }
  }
}

}  // namespace
}  // namespace hkc::store
