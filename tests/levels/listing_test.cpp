#include "src/store/listing.h"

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
  for (const ListedImage& image : list_folder(folder_.path()).value()) {
    names.push_back(std::filesystem::path(image.path).stem().string() + (image.damage ? " damaged" : ""));
  }
  EXPECT_THAT(names, ElementsAre("a-000003", "a-000002", "b-000009", "a-000001", "z damaged"));
  EXPECT_EQ(list_folder(folder_.path(), "b-")->size(), 1U);
  EXPECT_EQ(*last_sequence({.dir = folder_.path()}, "a"), 3U);
  EXPECT_EQ(*last_sequence({.dir = folder_.path()}, "c"), 0U);
  EXPECT_FALSE(list_folder(folder_ / "missing"));
}

}  // namespace
}  // namespace hkc::store
