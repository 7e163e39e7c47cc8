#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/support/seccomp.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

using RecordedNames = Recording;

TEST_F(RecordedNames, NothingIsRecordedBeforeTheFirstEpoch) {
  hooked_write(hooked_open(at("a"), O_WRONLY | O_CREAT), "x");
  EXPECT_STREQ(environment_entry(), "_HKC_HISTORY=");
  checkpoint();
  EXPECT_EQ(records().size(), 1);
  EXPECT_EQ(current_folder(), folder());
}

TEST_F(RecordedNames, WriteThenRenameKeepsOnlyTheFileOfTheCheckpoint) {
  make("state", "old");
  checkpoint();
  for (int count = 0; count < 2; ++count) {
    hooked_write(hooked_open(at("tmp"), O_WRONLY | O_CREAT | O_TRUNC), "new");
    hooked_rename(at("tmp"), at("state"));
  }
  EXPECT_THAT(name_changes(), ElementsAre("created tmp", "removed state", "renamed tmp state", "created tmp",
                                          "discarded state", "renamed tmp state"));
  EXPECT_EQ(contents_of(in_epoch("kept/" + records(Action::removed).at(0).other)), "old");
  EXPECT_THAT(records(Action::overwritten), IsEmpty());
}

TEST_F(RecordedNames, AFileIsCopiedWhereThereAreNoHardLinks) {
  make("a", "old");
  checkpoint();
  EXPECT_EQ(in_child([&] {
              test::refuse_call(SYS_linkat, EPERM);
              test::refuse_call(SYS_copy_file_range, EXDEV);
              EXPECT_EQ(hooked_remove(at("a")), 0);
            }),
            0);
  EXPECT_EQ(contents_of(in_epoch("kept/" + records(Action::removed).at(0).other)), "old");
}

TEST_F(RecordedNames, ASecondLinkIsNotANewFile) {
  const std::string old = make("a", "old");
  const std::string name = at("b");
  checkpoint();
  hooked({.kind = Kind::create, .at = {.path = name.c_str()}},
         [&] { return link(old.c_str(), name.c_str()); });
  hooked_write(hooked_open(name, O_WRONLY), "new");
  EXPECT_EQ(undone(name), "old");
}

TEST_F(RecordedNames, AFailedChangeIsCancelledAndKeepsItsErrno) {
  fs::create_directories(at("full/inner"));
  checkpoint();
  EXPECT_EQ(hooked_remove(at("full")), -1);
  EXPECT_EQ(errno, ENOTEMPTY);
  EXPECT_THAT(name_changes(), ElementsAre("removed full", "cancelled"));
  EXPECT_EQ(records().back().number, records(Action::removed).at(0).offset);
}

TEST_F(RecordedNames, CallsThatAreBoundToFailAddNothing) {
  make("a", "");
  checkpoint();
  hooked_remove(at("missing"));
  hooked_open(at("a"), O_WRONLY | O_CREAT | O_EXCL);
  hooked_open(at("missing/b"), O_WRONLY | O_CREAT);
  for (const char* path : {static_cast<const char*>(nullptr), reinterpret_cast<const char*>(8), ""}) {
    for (const Kind kind :
         {Kind::open, Kind::resize, Kind::attributes, Kind::create, Kind::remove, Kind::rename})
      hooked({.kind = kind, .at = {.path = path}, .to = {.path = path}, .flags = O_CREAT}, [] { return -1; });
  }
  EXPECT_EQ(records().size(), 1);
}

TEST_F(RecordedNames, PathsAreFreeOfSymbolicLinks) {
  fs::create_directories(at("real/deep"));
  fs::create_directory_symlink("real/deep", at("link"));
  fs::create_symlink("../target", at("real/deep/dangling"));
  checkpoint();
  hooked_open(at("link/../a"), O_WRONLY | O_CREAT);
  hooked_open(at("link/dangling"), O_WRONLY | O_CREAT);
  hooked_remove(at("link"));
  EXPECT_THAT(name_changes(), ElementsAre("created real/a", "created real/target", "removed link"));
  EXPECT_EQ(records().back().other, "real/deep");
}

TEST_F(RecordedNames, APathFollowsItsRenamedFolder) {
  fs::create_directories(at("a/in"));
  checkpoint();
  hooked_open(at("a/in/1"), O_WRONLY | O_CREAT);
  fs::rename(at("a"), at("b"));
  hooked_open(at("b/in/2"), O_WRONLY | O_CREAT);
  hooked_rename(at("b"), at("c"));
  fs::create_directory_symlink("c", at("b"));
  hooked_open(at("b/in/3"), O_WRONLY | O_CREAT);
  EXPECT_THAT(name_changes(),
              ElementsAre("created a/in/1", "created b/in/2", "renamed b c", "created c/in/3"));
}

TEST_F(RecordedNames, ARelativePathFollowsTheWorkingDirectory) {
  for (const char* path : {"a/in", "b/in", "b/within"}) fs::create_directories(at(path));
  checkpoint();
  const auto make_files = [&] {
    fs::current_path(at("a"));
    for (const char* path : {"in/1", "in/2"}) hooked_open(path, O_WRONLY | O_CREAT);
    fs::current_path(at("b"));
    for (const char* path : {"in/3", "within/4", "in/5"}) hooked_open(path, O_WRONLY | O_CREAT);
  };
  ASSERT_EQ(in_child(make_files), 0);
  EXPECT_THAT(name_changes(), ElementsAre("created a/in/1", "created a/in/2", "created b/in/3",
                                          "created b/within/4", "created b/in/5"));
}

TEST_F(RecordedNames, ARenameAcrossTheEdgeOfAPlaceTouchesNothingInIt) {
  fs::create_directory(at("alone"));
  make("alone/in", "");
  make("alone/replaced", "");
  make("out", "");
  checkpoint();
  hooked_write(hooked_open(at("alone/new"), O_WRONLY | O_CREAT), "x");
  hooked_rename(at("alone/in"), at("in"));
  hooked_rename(at("out"), at("alone/replaced"));
  EXPECT_THAT(name_changes(), ElementsAre("created in", "removed out"));
}

TEST_F(RecordedNames, TheModeIsRecordedOnlyForAnOldFile) {
  make("old", "");
  fs::permissions(at("old"), fs::perms::owner_all);
  checkpoint();
  hooked_open(at("new"), O_WRONLY | O_CREAT);
  for (const std::string& path : {at("old"), at("new"), at("old")})
    hooked({.kind = Kind::attributes, .at = {.path = path.c_str()}},
           [&] { return chmod(path.c_str(), 0400); });
  ASSERT_EQ(records(Action::touched).size(), 1);
  EXPECT_EQ(records(Action::touched)[0].before.mode, S_IFREG | 0700);
}

TEST_F(RecordedNames, EachOfManyNewFilesHasItsOwnTally) {
  checkpoint();
  for (int number = 0; number < 300; ++number)
    hooked_write(hooked_open(at(std::to_string(number)), O_WRONLY | O_CREAT), std::string(number, 'x'));
  for (const Logged& record : records(Action::created))
    EXPECT_EQ(tally_of(record).written, fs::file_size(record.path));
  for (int number = 0; number < 300; ++number) hooked_remove(at(std::to_string(number)));
  EXPECT_EQ(records(Action::discarded).size(), 300);
}

TEST_F(RecordedNames, AChildJoinsWithItsParentsPlaces) {
  checkpoint();
  const std::string value = std::strchr(environment_entry(), '=') + 1;
  stop_recording();
  set_options({});
  ASSERT_EQ(join_parent(value), 0);
  for (const char* name : {"a", "alone"}) hooked_open(at(name), O_WRONLY | O_CREAT);
  EXPECT_THAT(name_changes(), ElementsAre("created a"));
}

}  // namespace
}  // namespace hkc::history
