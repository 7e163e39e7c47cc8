#include "src/cache/disk_cache.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "tests/support/paths.h"

namespace hkc::cache {
namespace {

Hash key_of(int number) { return hash_bytes(std::to_string(number)); }

// Makes every file an hour older, so that the order of uses does not depend on the clock's resolution.
void age_files(const test::TempDir& folder) {
  for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
    std::filesystem::last_write_time(file, file.last_write_time() - std::chrono::hours(1));
  }
}

TEST(DiskCache, StaysWithinItsBoundAndKeepsWhatIsUsed) {
  constexpr size_t kMost = 32;
  const test::TempDir folder{test::TempDir::Place::memory};
  const DiskCache cache(folder.path(), kMost);
  for (int i = 0; i < 100; ++i) {
    cache.keep(key_of(i), "entry").value();
    ASSERT_EQ(cache.find(key_of(0)), "entry") << i;
    ASSERT_LE(list_directory(folder.path())->size(), kMost) << i;
    age_files(folder);
  }
  for (int i = 80; i < 100; ++i) EXPECT_EQ(cache.find(key_of(i)), "entry") << i;
  EXPECT_EQ(cache.find(key_of(1)), std::nullopt);
}

TEST(DiskCache, EvictsNoFileThatIsNotAnEntry) {
  const test::TempDir folder{test::TempDir::Place::memory};
  const std::string names[] = {"notes", key_of(-1).hex()};
  for (const std::string& name : names) write_file(folder / name, std::string(100, 'x')).value();
  age_files(folder);
  const DiskCache cache(folder.path(), 8);
  for (int i = 0; i < 40; ++i) cache.keep(key_of(i), "entry").value();
  for (const std::string& name : names) EXPECT_EQ(read_file(folder / name).value(), std::string(100, 'x'));
  EXPECT_LE(list_directory(folder.path())->size(), 9);
}

}  // namespace
}  // namespace hkc::cache
