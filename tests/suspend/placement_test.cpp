#include <gmock/gmock.h>

#include "src/placement/choice.h"

namespace hkc::placement {
namespace {

constexpr uint64_t kGiB = 1 << 30;

// GPUs a, b, c... of 16 GiB, of which others use `taken`. The job needs `needs` on a, b... Sizes are in GiB.
struct Case {
  std::vector<uint64_t> needs;
  std::vector<uint64_t> taken;
  Rules rules;
  std::string looked_at;

  std::string places() {
    const auto letter = [](size_t index) { return std::string(1, static_cast<char>('a' + index)); };
    std::vector<image::Gpu> saved;
    std::vector<Candidate> candidates;
    saved.reserve(needs.size());
    candidates.reserve(taken.size());
    for (size_t i = 0; i < needs.size(); ++i) saved.push_back({letter(i), "type", 80, needs[i] * kGiB});
    for (size_t i = 0; i < taken.size(); ++i)
      candidates.push_back({static_cast<int>(i), letter(i), "type", 80});
    const auto chosen = choose(saved, candidates, rules, [&](const Candidate& gpu) -> Result<Memory> {
      looked_at += gpu.uuid;
      return Memory{(16 - taken[gpu.number]) * kGiB, 16 * kGiB};
    });
    if (!chosen) return chosen.error().os_error == ENOMEM ? "later" : "never";
    std::string all;
    for (const Candidate& gpu : *chosen) all += gpu.uuid;
    return all;
  }
};

TEST(Placement, AnIdleGpuIsKeptWithNoLookAtOthers) {
  Case idle{{4, 0}, {0, 0}};
  EXPECT_EQ(idle.places(), "ab");
  EXPECT_EQ(idle.looked_at, "a");
}

TEST(Placement, OneGpuIsLeftForAnIdleOneOrForRoom) {
  EXPECT_EQ((Case{{4, 0, 0}, {5, 5, 0}}.places()), "cba");
  EXPECT_EQ((Case{{4}, {5, 3}}.places()), "a");
  EXPECT_EQ((Case{{4}, {14, 3}}.places()), "b");
  EXPECT_EQ((Case{{4}, {5, 0}, {Moving::if_missing}}.places()), "a");
}

TEST(Placement, SeveralGpusAreLeftOnlyForRoom) {
  EXPECT_EQ((Case{{4, 4}, {5, 5, 0, 0}}.places()), "ab");
  EXPECT_EQ((Case{{4, 4}, {5, 15, 5, 0}}.places()), "ad");
  EXPECT_EQ((Case{{2, 12}, {15, 15, 3, 10}}.places()), "dc");
}

TEST(Placement, SaysWhetherWaitingMayHelp) {
  EXPECT_EQ((Case{{4}, {14, 14}}.places()), "later");
  EXPECT_EQ((Case{{4}, {12}, {Moving::to_idle, kGiB}}.places()), "later");
  EXPECT_EQ((Case{{16}, {0}, {Moving::to_idle, kGiB}}.places()), "a");
  EXPECT_EQ((Case{{20}, {0}}.places()), "never");
  EXPECT_EQ((Case{{4, 0}, {0}}.places()), "never");
}

}  // namespace
}  // namespace hkc::placement
