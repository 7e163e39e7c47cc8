#include "src/store/retention.h"

#include "tests/levels/fixture.h"

namespace hkc::store {
namespace {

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

TEST(Retention, IncompleteCheckpointsDoNotCountAndRequiredOnesStayOnTop) {
  const std::vector<StoredCheckpoint> stored{{.name = "6", .bytes = 10, .complete = false, .required = true},
                                             {.name = "5", .bytes = 10},
                                             {.name = "4", .bytes = 10, .complete = false},
                                             {.name = "3", .bytes = 10},
                                             {.name = "2", .bases = {"1"}, .bytes = 10, .required = true},
                                             {.name = "1", .bytes = 10}};
  const RetentionVerdict verdict = find_expired(stored, {.keep = 2, .max_bytes = 20});
  EXPECT_THAT(verdict.expired, ElementsAre("4"));
  EXPECT_EQ(verdict.kept_bytes, 20U);
  EXPECT_THAT(find_expired(stored, {}).expired, IsEmpty());
}

TEST(Retention, KeepsTheBasesOfEveryRank) {
  EXPECT_THAT(find_expired({{"4", {"3", "1"}}, {"3"}, {"2"}, {"1"}}, {.keep = 1}).expired, ElementsAre("2"));
}

TEST(Retention, ADeltaThatCantBeDeletedKeepsItsBase) {
  const test::TempDir folder;
  fs::create_directory(folder / "2");
  for (const char* name : {"3", "1"}) write_file(folder / name, "").value();
  const Result<uint64_t> outcome = apply_retention({{.name = "4"},
                                                    {.name = "3", .files = {folder / "gone", folder / "3"}},
                                                    {.name = "2", .bases = {"1"}, .files = {folder / "2"}},
                                                    {.name = "1", .files = {folder / "1"}}},
                                                   {.keep = 1});
  EXPECT_THAT(outcome.error().what, HasSubstr("can't delete " + folder / "2"));
  EXPECT_THAT(names_in(folder.path()), testing::UnorderedElementsAre("2", "1"));
}

// A run without MPI, which keeps one image.
class Publishing : public LevelsTest {
 protected:
  std::string write(const std::string& stem, const std::string& run, uint64_t sequence) const {
    image::Writer writer =
        image::Writer::create(
            {.folder = folder_.path(), .name = stem, .numbered = true, .sequence = sequence}, {.run = run})
            .value();
    writer.commit();
    return writer.outcome()->path;
  }
  std::string publish_own(uint64_t sequence) const {
    const std::string image = write("app-7", "own", sequence);
    return heard([&] { publish({.image = image, .dir = folder_.path(), .keep = 1}); });
  }
  std::vector<std::string> files() const {
    std::vector<std::string> names = names_in(folder_.path());
    std::ranges::sort(names);
    return names;
  }
};

TEST_F(Publishing, DeletesOnlyTheRunsOwnImagesWithTheirTails) {
  const std::string old = write("app-7", "own", 1);
  write_file(old + ".tail-log.tail-2", "").value();
  write_file(write("app-7", "another", 2) + ".tail-log", "").value();
  write_file(folder_ / "app-7-000003.hkc", "damaged").value();
  for (const char* copy : {"app-7-best-000001.hkc", "app-7-r0000-000001.hkc"})
    fs::copy_file(old, folder_ / copy);
  EXPECT_EQ(publish_own(4), "");
  EXPECT_THAT(files(), ElementsAre("app-7-000002.hkc", "app-7-000002.hkc.tail-log", "app-7-000003.hkc",
                                   "app-7-000004.hkc", "app-7-best-000001.hkc", "app-7-r0000-000001.hkc"));
}

TEST_F(Publishing, DeletesNothingWhileOneOfItsImagesCantBeOpened) {
  write("app-7", "own", 1);
  fs::create_symlink("unmounted", folder_ / "app-7-000002.hkc");
  EXPECT_THAT(publish_own(3), HasSubstr("old images stay"));
  EXPECT_THAT(files(), ElementsAre("app-7-000001.hkc", "app-7-000002.hkc", "app-7-000003.hkc"));

  fs::rename(folder_ / "app-7-000002.hkc", folder_ / "app-7-link.hkc");
  EXPECT_EQ(publish_own(4), "");
  EXPECT_THAT(files(), ElementsAre("app-7-000004.hkc", "app-7-link.hkc"));
}

}  // namespace
}  // namespace hkc::store
