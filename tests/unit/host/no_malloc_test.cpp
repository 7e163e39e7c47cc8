// What stopped code has in place of fmt, std::vector and malloc.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <numeric>

#include "src/host/stopped/common/scratch_heap.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/text.h"

namespace hkc::sys {
namespace {

TEST(FixedText, FillsEachPlaceInTurn) {
  EXPECT_EQ(FixedText<64>("{} of {} at 0x{}: {}", 0, -12L, in_hex(0xfe), std::string("{}")).view(),
            "0 of -12 at 0xfe: {}");
  EXPECT_EQ(FixedText<64>("{}{}", "", UINT64_MAX).view(), "18446744073709551615");
}

TEST(FixedText, CutsOffWhatDoesNotFit) {
  EXPECT_STREQ(FixedText<8>("abc {} def", 123456).c_str(), "abc 123");
  EXPECT_EQ(format_into({}, "abc {} def", {123456}), 14U);
}

TEST(MappedVector, KeepsItsItemsAsItGrowsAndWhenItCannot) {
  MappedVector<uint32_t> numbers;
  for (uint32_t number = 0; number < 100'000; ++number) ASSERT_TRUE(numbers.push_back(number));
  EXPECT_FALSE(numbers.failed());
  EXPECT_FALSE(numbers.resize(size_t{1} << 58));
  EXPECT_TRUE(numbers.failed());
  EXPECT_EQ(std::accumulate(numbers.begin(), numbers.end(), uint64_t{0}), 4'999'950'000U);
}

// Allocates with no address space left, and exits with 0.
void allocate_without_memory(size_t size) {
  host::ScratchHeap heap;
  const rlimit none{0, 0};
  setrlimit(RLIMIT_AS, &none);
  std::memset(heap.allocate(size), 1, size);
  _exit(0);
}

TEST(ScratchHeap, TakesFromItsReserveAndThenGivesUp) {
  EXPECT_EXIT(allocate_without_memory(2 << 20), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(allocate_without_memory(8 << 20), testing::ExitedWithCode(125), "hkc: out of memory");
}

}  // namespace
}  // namespace hkc::sys
