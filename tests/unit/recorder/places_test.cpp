#include "src/history/recorder/lookup/places.h"

#include <cstdlib>

#include "src/base/settings/settings.h"
#include "src/history/options/options.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

class PlacesLeftAlone : public Recording {
 protected:
  // In a child, since the places depend on the environment and the working directory.
  void expect(const std::string& cwd, const std::string& setting, const std::vector<std::string>& left_alone,
              const std::vector<std::string>& recorded) {
    fs::create_directories(at(cwd));
    const auto check = [&] {
      fs::current_path(at(cwd));
      setenv("HOME", at("home").c_str(), 1);
      setenv("HF_HOME", at("models").c_str(), 1);
      Places places;
      places.assign(places_for(hkc::apply_settings({}, {"HKC_LEAVE_ALONE=" + setting}).value()));
      for (const std::string& path : left_alone)
        EXPECT_TRUE(places.leave_alone((fs::path(root_) / path).native())) << path;
      for (const std::string& path : recorded)
        EXPECT_FALSE(places.leave_alone((fs::path(root_) / path).native())) << path;
    };
    EXPECT_EQ(in_child(check), 0);
  }
};

TEST_F(PlacesLeftAlone, ByDefault) {
  fs::create_directories(at("conda/conda-meta"));
  fs::create_directory(at("job"));
  make("job/pyvenv.cfg", "");
  expect(
      "job", "none",
      {"home/.cache", "home/.cache/a/b", "home/.nv/x", "models/x", "job/.git/index", "x/site-packages/y.py",
       "conda/bin/tool", "job/lib/x", "job/__pycache__/a.pyc", "torchinductor_me/x", "job/hkc-images/a.hkc",
       "job/.0a1b2c3d-0000-4000-8000-0123456789ab.history/1/log", "/proc/1/x", "/dev/shm/sem.name"},
      {"home/.cached", "home/out", "job/.gitignore", "job/out", "other/bin/tool", "job/hkc-images/out.txt",
       "job/a.hkc", "job/.bash.history", "/dev/shm/file", "/usr/src/app/out"});
}

TEST_F(PlacesLeftAlone, AJobInsideOneKeepsItsOwnFolder) {
  expect("home/.cache/job", "none", {"home/.cache/other", "home/.cache/job/.git/x"}, {"home/.cache/job/out"});
}

TEST_F(PlacesLeftAlone, TheSettingAddsAndRemoves) {
  fs::create_directory(at("db"));
  fs::create_directory_symlink("db", at("link"));
  expect("job", "./scratch/ : *.l?ck:-.git:-~/.cache/mine:" + at("link"),
         {"job/scratch/a", "x/a.lock", "home/.cache/other", "db/table"},
         {"scratch/a", "x/a.locked", "job/.git/index", "home/.cache/mine/a"});
}

TEST_F(PlacesLeftAlone, SharedMemoryIsRecordedOnlyIfItIsUsedAsAFile) {
  std::string path = "/dev/shm/hkc-test-XXXXXX";
  const Fd segment(mkstemp(path.data()));
  ASSERT_EQ(write(segment.get(), "old", 3), 3);
  set_options({places_for({})});
  epoch_ = begin_epoch(folder(), 1).epoch;
  note_open_for_writing(segment.get());
  hooked({.kind = Kind::map, .fd = segment.get(), .offset = 0, .length = 3}, [] { return 0; });
  EXPECT_EQ(records().size(), 1);
  hooked_write(hooked_open(path, O_WRONLY), "new");
  EXPECT_EQ(undone(path), "old");
  unlink(path.c_str());
}

// PyTorch writes one byte to each of its segments, and no hook sees shm_unlink().
TEST_F(PlacesLeftAlone, AWriteToSharedMemoryIsRecordedOnlyIfItWasOpenAtTheCheckpoint) {
  std::string path = "/dev/shm/hkc-test-XXXXXX";
  const Fd segment(mkostemp(path.data(), O_NOFOLLOW));
  ASSERT_EQ(pwrite(segment.get(), "old", 3, 0), 3);
  set_options({places_for({})});
  epoch_ = begin_epoch(folder(), 1).epoch;
  hooked_write(segment, "mid");
  EXPECT_EQ(records().size(), 1);
  lseek(segment.get(), 0, SEEK_SET);
  epoch_ = begin_epoch(folder(), 2).epoch;
  note_open_for_writing(segment.get());
  hooked_write(segment, "new");
  EXPECT_EQ(undone(path), "mid");
  unlink(path.c_str());
}

TEST(PlacesSetting, ABadValueIsRefused) {
  for (const std::string& value : {std::string("a:-"), std::string("a\nb"), std::string(5000, 'a')})
    EXPECT_FALSE(hkc::apply_settings({}, {"HKC_LEAVE_ALONE=" + value}));
}

}  // namespace
}  // namespace hkc::history
