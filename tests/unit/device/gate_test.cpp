#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {
namespace {

TEST(Gate, LosesNoUpdateAsThreadsTakeTurns) {
  constexpr uint64_t kThreads = 3;
  constexpr uint64_t kUpdates = 100'000;
  Gate gate;
  volatile uint64_t count = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      GateLock lock(gate);
      for (uint64_t i = 0; i < kUpdates; ++i) {
        lock.in_driver([] {});
        count = count + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(+count, kThreads * kUpdates);
}

TEST(Gate, OnceClosedAndEmptyLetsNoCallIn) {
  Gate gate;
  std::atomic<uint64_t> calls = 0;
  uint64_t recorded = 0;
  std::vector<std::jthread> apps(2);
  for (std::jthread& app : apps) {
    app = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        GateLock lock(gate);
        lock.pass_gate();
        lock.in_driver([&] { ++calls; });
        ++recorded;
      }
    });
  }
  for (int round = 0; round < 100; ++round) {
    for (const uint64_t before = calls; calls == before;) std::this_thread::yield();
    GateLock lock(gate);
    lock.close_gate();
    lock.wait_until(Clock::now() + std::chrono::minutes(5), [&] { return lock.is_driver_idle(); });
    lock.in_driver([] { std::this_thread::yield(); });
    EXPECT_EQ(recorded, calls);
    lock.open_gate();
  }
}

TEST(DeviceLockDeathTest, KeepsItsStateFromAThreadThatIsInTheDriver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  DeviceLock lock;
  EXPECT_DEATH(lock.in_driver([&] { lock.registry(); }), "is_held");
}

}  // namespace
}  // namespace hkc::cuda
