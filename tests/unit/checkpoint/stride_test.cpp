#include "src/checkpoint/requests/stride.h"

#include <gmock/gmock.h>

#include <functional>

namespace hkc::checkpoint {
namespace {

// The seconds at which a job of this shape reaches a stride.
std::vector<int> strides_of(const std::function<JobShape(int)>& shape_at) {
  Stride stride;
  std::vector<int> reached;
  for (int second = 0; second < 1000; ++second) {
    if (stride.is_reached(shape_at(second), std::chrono::seconds(second))) reached.push_back(second);
  }
  return reached;
}

JobShape with_trait(int number) { return {{std::to_string(number)}, 1000}; }

TEST(Stride, WaitsAsLongAsTheStartUpTook) {
  for (const auto& [start_up, expected] : {std::pair(0, 5), {3, 8}, {20, 40}, {100, 160}})
    EXPECT_THAT(strides_of([last = start_up](int second) { return with_trait(std::min(second, last)); }),
                testing::ElementsAre(expected));
}

TEST(Stride, LoadingDataIsStartUp) {
  const auto loading = [](int second) { return JobShape{{"app"}, uint64_t{1} << std::min(second, 20)}; };
  EXPECT_THAT(strides_of(loading), testing::ElementsAre(40));
}

TEST(Stride, ALoopSettlesAndEndlessChangeIsNotWaitedFor) {
  EXPECT_THAT(strides_of([](int second) { return with_trait(second % 3); }), testing::ElementsAre(7));
  EXPECT_THAT(strides_of(with_trait), testing::ElementsAre(600));
}

TEST(Stride, ANewPhaseHasItsOwn) {
  EXPECT_THAT(strides_of([](int second) { return with_trait(second >= 300 ? 1 : 0); }),
              testing::ElementsAre(5, 305));
}

}  // namespace
}  // namespace hkc::checkpoint
