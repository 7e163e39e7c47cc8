// The direct path for memory that the program maps itself, and for stream-ordered pools.
#include <gmock/gmock.h>

#include "src/image/reader.h"
#include "tests/direct/harness/holder.h"

namespace hkc::test {
namespace {

class FrameworkMemory : public testing::TestWithParam<const char*> {};

TEST_P(FrameworkMemory, IsCopiedByHkcAndComesBack) {
  for (const Environment& env : {Environment{}, kStreamed}) {
    Holder holder(env);
    holder.order(fmt::format("use_{}", GetParam()));
    holder.order("churn 20");
    holder.order("allocate 2 5000000");
    const std::string image = holder.checkpoint();
    const image::Reader reader = image::Reader::open(image).value();
    ASSERT_NE(reader.find(image::kDeviceSection), nullptr);
    EXPECT_GE(reader.find(image::kDeviceSection)->totals.raw, 10'000'000U);
    EXPECT_EQ(holder.ask("check"), "ok");
    holder.restart(image);
    holder.order("churn 10");
    holder.restart(holder.checkpoint());
    EXPECT_EQ(holder.ask("check"), "ok");
    EXPECT_EQ(holder.ask("free"), "ok");
  }
}

INSTANTIATE_TEST_SUITE_P(Direct, FrameworkMemory, testing::Values("mapped", "pool"), name_of_parameter);

// The driver's path proves the checks.
class FrameworkCalls : public testing::TestWithParam<const char*> {
 protected:
  Holder holder_{{{"HKC_DATA_PATH", GetParam()}, {"SOFTGPU_DEVICES", "2"}}};
};

TEST_P(FrameworkCalls, HandlesViewsAndAccessOutlastCheckpointAndRestart) {
  holder_.order("make_views");
  const std::string image = holder_.checkpoint();
  EXPECT_EQ(holder_.ask("check_views"), "ok");
  holder_.restart(image);
  EXPECT_EQ(holder_.ask("check_views"), "ok");
}

TEST_P(FrameworkCalls, PoolsKeepTheirOrderAndTheirFigures) {
  EXPECT_EQ(holder_.ask("pool_figures"), "ok");
  EXPECT_EQ(holder_.ask("pool_order"), "ok");
  holder_.checkpoint();
}

INSTANTIATE_TEST_SUITE_P(Direct, FrameworkCalls, testing::Values("driver", "direct"), name_of_parameter);

TEST(DirectPools, GiveWayWhenTheDeviceIsFull) {
  EXPECT_EQ(Holder(Environment{{"SOFTGPU_MEMORY", "64M"}}).ask("pool_makes_room"), "ok");
}

TEST(DirectRestart, ReadsDeviceMemoryOnceIfItFitsAndKeepsNoCopy) {
  Holder holder({});
  holder.order("allocate 3 10000000");
  const std::string image = holder.checkpoint();
  const auto restart = [&](const Environment& env) {
    holder.restart(image, env);
    holder.order("check");
    const std::string pid = std::to_string(holder.process().pid());
    run({{built("bin/hkc"), "status", pid}});  // It is answered once the checkpoint thread has put all away.
    const long mapped = std::stol(holder.ask("mapped"));
    return std::pair(mapped, holder.finish().err.find("has read the device memory") != std::string::npos);
  };
  const auto [mapped_after_one, read_once] = restart({});
  const auto [mapped_after_two, read_once_without_room] = restart({{"HKC_FAULT", "restart-preload:error"}});
  EXPECT_TRUE(read_once);
  EXPECT_FALSE(read_once_without_room);
  EXPECT_LT(mapped_after_one, mapped_after_two + 10'000'000);
}

}  // namespace
}  // namespace hkc::test
