#include <dlfcn.h>
#include <gmock/gmock.h>
#include <pthread.h>

#include <bitset>
#include <filesystem>
#include <random>

#include "src/host/suspension/imports.h"
#include "src/host/suspension/range_set.h"
#include "tests/support/paths.h"

extern "C" int take_mutex(pthread_mutex_t* mutex);

namespace hkc::host {
namespace {

TEST(RangeSet, AgreesWithABitForEachAddress) {
  std::mt19937 chance(1);
  RangeSet ranges;
  std::bitset<64> expected;
  const auto bits = [](uint64_t start, uint64_t end) {
    return std::bitset<64>((1ULL << end) - (1ULL << start));
  };
  for (int step = 0; step < 2000; ++step) {
    const uint64_t start = chance() % 48;
    const uint64_t end = start + chance() % 16;
    ASSERT_EQ(ranges.overlaps(start, end), (expected & bits(start, end)).any());
    const bool adds = chance() % 2 == 0;
    adds ? ranges.add(start, end) : ranges.remove(start, end);
    expected = adds ? expected | bits(start, end) : expected & ~bits(start, end);
    std::bitset<64> found;
    for (const auto& [first, behind] : ranges) found ^= bits(first, behind);
    ASSERT_EQ(found, expected);
    ASSERT_EQ(ranges.empty(), expected.none());
  }
}

std::atomic<int> redirected_calls{0};

int count_and_lock(pthread_mutex_t* mutex) {
  ++redirected_calls;
  return pthread_mutex_lock(mutex);
}

TEST(RedirectedImports, ReachATableThatIsReadOnly) {
  pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  {
    const RedirectedImports redirected(reinterpret_cast<const void*>(&take_mutex),
                                       {{"pthread_mutex_lock", count_and_lock}});
    take_mutex(&mutex);
  }
  take_mutex(&mutex);
  EXPECT_EQ(redirected_calls.exchange(0), 1);
}

TEST(RedirectedImports, SeeTheCallsOfNvidiasLibraryForAsLongAsTheyLive) {
  const std::string path = test::source(".deps/compat/cuda-compat/libcuda.so.1");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "make test installs " << path;
  void* init = dlsym(dlopen(path.c_str(), RTLD_LAZY | RTLD_DEEPBIND), "cuInit");
  ASSERT_NE(init, nullptr);
  const auto calls_in_init = [&] {
    reinterpret_cast<int (*)(unsigned)>(init)(0);
    return redirected_calls.exchange(0);
  };
  {
    const RedirectedImports redirected(init, {{"pthread_mutex_lock", count_and_lock}});
    EXPECT_GT(calls_in_init(), 0);
  }
  EXPECT_EQ(calls_in_init(), 0);
}

}  // namespace
}  // namespace hkc::host
