#include "src/base/process/memory.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "src/base/file.h"
#include "tests/support/paths.h"

namespace hkc {
namespace {

class AvailableMemory : public testing::Test {
 protected:
  AvailableMemory() { put("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   10 kB\n"); }

  void put(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ / name).parent_path());
    write_file(root_ / name, text).value();
  }

  test::TempDir root_;
};

TEST_F(AvailableMemory, IsTheMachinesWithoutALimit) {
  put("proc/thread-self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(available_memory(root_.path()), 10240U);
}

TEST_F(AvailableMemory, HeedsALimitFurtherUpAndCountsCacheAsFree) {
  put("proc/thread-self/cgroup", "0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/memory.max", "5000\n");
  put("sys/fs/cgroup/job/memory.current", "4000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 3700\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(available_memory(root_.path()), 1300U);
}

TEST_F(AvailableMemory, ReadsVersionOne) {
  put("proc/thread-self/cgroup", "5:cpu:/other\n4:memory:/job\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  put("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "6000\n");
  EXPECT_EQ(available_memory(root_.path()), 0U);
}

}  // namespace
}  // namespace hkc
