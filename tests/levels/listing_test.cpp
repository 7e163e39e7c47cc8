#include "src/store/listing.h"

#include "src/store/retention.h"
#include "tests/levels/fixture.h"

namespace hkc::store {
namespace {

using Folder = LevelsTest;

TEST_F(Folder, ListsNewestFirstEvenIfARestartsClockWasBehind) {
  const auto add = [&](const std::string& run, uint64_t sequence, uint64_t time) {
    const image::WriterOptions how{
        .folder = folder_.path(), .name = run, .numbered = true, .sequence = sequence};
    ASSERT_TRUE(image::Writer::create(how, {.run = run, .created_ns = time})->commit());
  };
  add("a", 1, 100);
  add("a", 2, 300);
  add("a", 3, 50);
  add("b", 9, 200);
  write_file(folder_ / "z.hkc", "junk").value();
  write_file(folder_ / "a-000004.hkc.tail-1", "not an image").value();
  std::vector<std::string> names;
  for (const Listed& image : list_folder(folder_.path()).value()) {
    names.push_back(std::filesystem::path(image.path).stem().string() + (image.damage ? " damaged" : ""));
  }
  EXPECT_THAT(names, ElementsAre("a-000003", "a-000002", "b-000009", "a-000001", "z damaged"));
  EXPECT_EQ(list_folder(folder_.path(), "b-")->size(), 1U);
  EXPECT_EQ(*last_sequence({.dir = folder_.path()}, "a"), 3U);
  EXPECT_EQ(*last_sequence({.dir = folder_.path()}, "c"), 0U);
  EXPECT_FALSE(list_folder(folder_ / "missing"));
}

const std::vector<StoredCheckpoint> kFull{{"4", {}, 10}, {"3", {}, 10}, {"2", {}, 10}, {"1", {}, 10}};
const std::vector<StoredCheckpoint> kChains{
    {"5", {"4"}, 1}, {"4", {}, 10}, {"3", {"2"}, 1}, {"2", {"1"}, 1}, {"1", {}, 10}};

TEST(Retention, KeepsTheNewestThatFit) {
  EXPECT_THAT(find_expired(kFull, {}).expired, IsEmpty());
  EXPECT_THAT(find_expired(kFull, {.keep = 2}).expired, ElementsAre("2", "1"));
  EXPECT_THAT(find_expired(kFull, {.max_bytes = 30}).expired, ElementsAre("1"));
  EXPECT_THAT(find_expired(kFull, {.keep = 3, .max_bytes = 29}).expired, ElementsAre("2", "1"));
}

TEST(Retention, NeverDeletesTheNewestOrThePinned) {
  const RetentionVerdict verdict = find_expired(kFull, {.keep = 3, .max_bytes = 1, .pinned = "2"});
  EXPECT_THAT(verdict.expired, ElementsAre("3", "1"));
  EXPECT_EQ(verdict.kept_bytes, 20U);
}

TEST(Retention, NeverDeletesABaseThatIsNeeded) {
  EXPECT_THAT(find_expired(kChains, {.keep = 1}).expired, ElementsAre("3", "2", "1"));
  EXPECT_THAT(find_expired(kChains, {.keep = 3}).expired, IsEmpty());
  EXPECT_THAT(find_expired(kChains, {.keep = 1, .pinned = "2"}).expired, ElementsAre("3"));
  EXPECT_THAT(find_expired(kChains, {.max_bytes = 22}).expired, ElementsAre("3", "2", "1"));
}

}  // namespace
}  // namespace hkc::store
