#include "src/cuda/gate.h"

#include <gtest/gtest.h>

#include <mutex>
#include <thread>
#include <vector>

namespace hkc::cuda {
namespace {

TEST(SpinLock, PassesToAThreadThatHasItToItselfAndBack) {
  SpinLock lock;
  const auto take = [&](uint32_t times) {
    for (uint32_t i = 0; i < times; ++i) const std::lock_guard held(lock);
  };
  take(2 * SpinLock::kTurnsToOwn);
  EXPECT_FALSE(lock.is_owned_by_this_thread());
  if (!lock.allow_owners()) GTEST_SKIP() << "this kernel has no membarrier";
  take(1);
  EXPECT_TRUE(lock.is_owned_by_this_thread());
  std::thread(take, 1).join();
  take(SpinLock::kTurnsToOwn - 1);
  EXPECT_FALSE(lock.is_owned_by_this_thread());
  take(1);
  EXPECT_TRUE(lock.is_owned_by_this_thread());
}

// Each runs long enough to become the owner, and breaks in while the other is.
TEST(SpinLock, LosesNoUpdateAsOwnersChange) {
  constexpr uint64_t kThreads = 3;
  constexpr uint64_t kBursts = 400;
  constexpr uint64_t kBurst = 4 * SpinLock::kTurnsToOwn;
  SpinLock lock;
  lock.allow_owners();
  volatile uint64_t count = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (uint64_t i = 0; i < kBursts * kBurst; ++i) {
        if (i % kBurst == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
        const std::lock_guard held(lock);
        count = count + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(+count, kThreads * kBursts * kBurst);
}

TEST(Gate, OnceClosedAndEmptyLetsNoCallIn) {
  Gate gate;
  gate.lock.allow_owners();
  std::atomic<uint64_t> calls = 0;
  uint64_t recorded = 0;
  std::vector<std::jthread> apps(2);
  for (std::jthread& app : apps) {
    app = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        Section section(gate);
        section.pass();
        section.in_driver([&] { ++calls; });
        ++recorded;
      }
    });
  }
  for (int round = 0; round < 100; ++round) {
    for (const uint64_t before = calls; calls == before;) std::this_thread::yield();
    Section section(gate);
    gate.closed = true;
    section.wait_until(Clock::time_point::max(), [&] { return gate.in_driver == 0; });
    section.in_driver([] { std::this_thread::yield(); });
    EXPECT_EQ(recorded, calls);
    gate.closed = false;
    section.announce();
  }
}

}  // namespace
}  // namespace hkc::cuda
