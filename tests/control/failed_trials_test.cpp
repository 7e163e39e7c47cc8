#include "src/driver/failed_trials.h"

#include <filesystem>

#include "src/base/directory.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using driver::FailedTrials;
using driver::machine_name;
using driver::WayOfFreezing;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(FailedTrials, AreKeptForOneDriverAndGpuUntilEachTrialPasses) {
  const TempDir folder;
  const auto on = [&](int version, const char* library, const char* gpu) {
    return FailedTrials(folder / "not/yet/made", machine_name(version, library, gpu));
  };
  const FailedTrials here = on(13000, "/a/libcuda.so.580.1", "../H100");
  EXPECT_THAT(here.ways(), IsEmpty());
  here.remember(WayOfFreezing::tier_t, "one").value();
  here.remember(WayOfFreezing::tier_t, "other").value();
  here.remember(WayOfFreezing::cta, "third").value();

  EXPECT_THAT(on(13000, "/b/libcuda.so.580.1", "../H100").ways(),
              ElementsAre(WayOfFreezing::tier_t, WayOfFreezing::cta));
  EXPECT_THAT(on(13010, "/a/libcuda.so.580.1", "../H100").ways(), IsEmpty());
  EXPECT_THAT(on(13000, "/a/libcuda.so.580.2", "../H100").ways(), IsEmpty());
  EXPECT_THAT(on(13000, "/a/libcuda.so.580.1", "A100").ways(), IsEmpty());

  here.forget(WayOfFreezing::cta, "third").value();
  here.forget(WayOfFreezing::tier_t, "one").value();
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::tier_t));
  here.forget(WayOfFreezing::tier_t, "other").value();
  here.forget(WayOfFreezing::tier_t, "other").value();
  EXPECT_THAT(here.ways(), IsEmpty());
}

TEST(FailedTrials, AreListedAgainOnlyIfTheFolderHasChanged) {
  const TempDir folder;
  const FailedTrials here(folder.path(), "here");
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  here.remember(WayOfFreezing::cta, "trial").value();
  std::filesystem::last_write_time(folder.path(), long_ago);
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::cta));

  here.remember(WayOfFreezing::tier_t, "trial").value();
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::tier_t, WayOfFreezing::cta));
  std::filesystem::last_write_time(folder.path(), long_ago + std::chrono::seconds(1));
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::tier_t, WayOfFreezing::cta));

  // A change that is hidden from the folder's time stamp shows that nothing is listed.
  here.forget(WayOfFreezing::cta, "trial").value();
  std::filesystem::last_write_time(folder.path(), long_ago + std::chrono::seconds(1));
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::tier_t, WayOfFreezing::cta));
}

TEST(FailedTrials, SurviveDamageAndStayWithinTheirLimit) {
  const TempDir folder{TempDir::Place::memory};
  const FailedTrials here(folder.path(), "here");
  here.remember(WayOfFreezing::gathering, "trial").value();
  write_file(folder / list_directory(folder.path())->at(0), "damage").value();
  const Words strangers{"notes", std::string(32, 'a'), std::string(32, 'a') + ".unknown.trial"};
  for (const std::string& name : strangers) write_file(folder / name, "").value();
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::gathering));

  for (size_t i = 0; i < FailedTrials::kMostRecords + 10; ++i)
    FailedTrials(folder.path(), std::to_string(i)).remember(WayOfFreezing::cta, "trial").value();
  here.remember(WayOfFreezing::gathering, "trial").value();
  EXPECT_THAT(here.ways(), ElementsAre(WayOfFreezing::gathering));
  EXPECT_EQ(list_directory(folder.path())->size(), FailedTrials::kMostRecords + strangers.size());
  for (const std::string& name : strangers) EXPECT_TRUE(std::filesystem::exists(folder / name));

  EXPECT_FALSE(FailedTrials(folder / "notes", "here").remember(WayOfFreezing::cta, "trial"));
  EXPECT_FALSE(FailedTrials("", "here").remember(WayOfFreezing::cta, "trial"));
}

}  // namespace
}  // namespace hkc::test
