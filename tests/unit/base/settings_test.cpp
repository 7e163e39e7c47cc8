#include "src/base/settings/settings.h"

#include <gtest/gtest.h>

namespace hkc {
namespace {

TEST(SettingsSnapshot, StaysAsItWasForAReaderWhenAnotherIsPublished) {
  const Settings& before = settings();
  const std::string folder = before.dir;
  replace_settings(apply_settings(before, {"HKC_DIR=/elsewhere"}).value());
  EXPECT_EQ(settings().dir, "/elsewhere");
  EXPECT_EQ(before.dir, folder);
  replace_settings(before);
}

}  // namespace
}  // namespace hkc
