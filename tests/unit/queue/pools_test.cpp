// The pools that CTAs are saved into, with ordinary memory in the place of pinned.
#include <gtest/gtest.h>

#include <cstring>
#include <deque>

#include "src/cuda/memory/freeze_memory.h"
#include "src/cuda/queue/seating.h"

namespace hkc::cuda {
namespace {

constexpr uint64_t kSlotBytes = 64;
constexpr uint64_t kPoolBytes = 16 * kSlotBytes;

class SlotPools : public testing::Test {
 protected:
  SlotPools() { pair_.replace(buffer(), buffer()); }

  std::shared_ptr<const Pinned> buffer(uint64_t claimed_bytes = kPoolBytes) {
    std::byte* host = storage_.emplace_back(kPoolBytes).data();
    return memory_.adopt({host, reinterpret_cast<uint64_t>(host), claimed_bytes});
  }

  // As a CTA does.
  void save(uint64_t place, uint64_t control, uint64_t cta) {
    const ptx::abi::SlotHeader header{kSlotBytes, control, cta};
    std::memcpy(pair_.opened()->memory().host + place * kSlotBytes, &header, sizeof header);
  }

  std::vector<SavedCta> stop_and_save(const std::vector<uint64_t>& ctas) {
    pair_.open();
    for (size_t i = 0; i < ctas.size(); ++i) save(i, 1, ctas[i]);
    return pair_.opened()->slots_of(1);
  }

  std::deque<std::vector<std::byte>> storage_;
  FreezeMemory memory_;
  PoolPair& pair_ = memory_.pools().shared();
};

TEST_F(SlotPools, GiveEachStreamItsOwnSlotsAndCountThem) {
  pair_.open();
  save(0, 1, 7);
  save(1, 2, 8);
  save(2, 1, 9);
  std::vector<SavedCta> saved = pair_.opened()->slots_of(1);
  ASSERT_EQ(saved.size(), 2U);
  EXPECT_EQ(saved[1].cta, 9U);
  EXPECT_EQ(saved[1].slot.device_address(), pair_.opened()->memory().device + 2 * kSlotBytes);
  EXPECT_EQ(pair_.opened()->live_slots(), 2U);
  saved.erase(saved.begin());
  EXPECT_EQ(pair_.opened()->live_slots(), 1U);
}

TEST_F(SlotPools, SeeASlotBehindOneThatIsStillBeingWritten) {
  pair_.open();
  save(1, 1, 7);
  EXPECT_TRUE(pair_.opened()->has_gap_before(2 * kSlotBytes));
  save(0, 2, 8);
  EXPECT_FALSE(pair_.opened()->has_gap_before(2 * kSlotBytes));
}

TEST_F(SlotPools, AreNeverOpenedWhileTheyHoldASlot) {
  std::vector<SavedCta> first = stop_and_save({1});
  const SlotPool* first_pool = pair_.opened();
  const std::vector<SavedCta> second = stop_and_save({2});
  EXPECT_NE(pair_.opened(), first_pool);
  EXPECT_TRUE(pair_.is_used_up());
  pair_.open();
  EXPECT_EQ(pair_.opened(), nullptr);

  first.clear();
  EXPECT_TRUE(stop_and_save({}).empty());
  EXPECT_EQ(pair_.opened(), first_pool);
}

TEST_F(SlotPools, AreFreedOnlyOnceTheirLastSlotHasGone) {
  std::vector<SavedCta> saved = stop_and_save({1});
  pair_.close();
  pair_.replace(buffer(), buffer());
  EXPECT_EQ(memory_.take_unused().size(), 1U);
  saved.clear();
  EXPECT_EQ(memory_.take_unused().size(), 1U);
}

TEST_F(SlotPools, GrowWithTheClaimsOfTheStreamsThatShareThem) {
  PoolClaim claim(memory_.pools());
  {
    PoolClaim other(memory_.pools());
    other.raise_to(kPoolBytes);
    EXPECT_EQ(claim.size_to_grow_to(kPoolBytes), 2 * kPoolBytes);
  }
  EXPECT_EQ(claim.size_to_grow_to(kPoolBytes), 0U);
}

TEST_F(SlotPools, AreLeasedToOneStreamAtATimeAndWithinTheLimit) {
  Pools& pools = memory_.pools();
  pools.add_private(1);
  const PoolClaim other(pools);
  {
    PoolClaim claim(pools);
    claim.raise_to(kSlotBytes);
    EXPECT_FALSE(claim.covers(kSlotBytes, true));
    claim.make_private(pools.lease());
    claim.pair().replace(buffer(Pools::kLimit / 4), buffer(Pools::kLimit / 4));
    EXPECT_TRUE(claim.covers(kSlotBytes, true));
    EXPECT_EQ(pools.lease(), nullptr);
    EXPECT_EQ(other.private_limit(), Pools::kLimit / 4 * 3);
  }
  EXPECT_EQ(other.private_limit(), Pools::kLimit);
  EXPECT_NE(pools.lease(), nullptr);
}

TEST_F(SlotPools, KeepEachCtaWithItsSlotWhenTurnsChange) {
  Remainder left;
  for (SavedCta& each : stop_and_save({0, 1, 2})) {
    left.ctas.push_back(each.cta);
    left.slots.push_back(std::move(each.slot));
  }
  left.ctas.insert(left.ctas.end(), {3, 4, 5});
  assign_seats(left, std::vector<uint32_t>{0, 1}, 4);
  EXPECT_EQ(left.ctas, (std::vector<uint32_t>{2, 0, 1, 3, 4, 5}));
  EXPECT_EQ(left.slots[0].device_address(), pair_.opened()->memory().device + 2 * kSlotBytes);
  EXPECT_EQ(left.must_start, 3U);
}

}  // namespace
}  // namespace hkc::cuda
