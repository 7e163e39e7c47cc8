#include <gmock/gmock.h>

#include "src/base/file.h"
#include "src/base/settings/table.h"
#include "src/base/settings/values.h"
#include "tests/support/paths.h"

namespace hkc {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(SettingValues, Durations) {
  for (const char* text :
       {"5400", "5400s", "90m", "1h30m", " 1H 30 Min ", "1.5h", "01:30:00", "0-01:30:00"}) {
    EXPECT_EQ(parse_duration(text), 90min) << text;
  }
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("2-00:00:01"), 48h + 1s);
  EXPECT_EQ(parse_duration("OFF"), 0s);
  for (const char* text : {"", "-5", "1h30", "1:30", "00:60:00", "1:2:3:4", "h", "1..5s", "1e3", "5x",
                           "0.1ms", "nan", "99999999999d"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(SettingValues, Sizes) {
  for (const char* text : {"1610612736", "1.5G", "1536 mib", "1536MB"})
    EXPECT_EQ(parse_size(text), 1536U << 20) << text;
  EXPECT_EQ(parse_size("None"), 0U);
  for (const char* text : {"", "G", "-1", "1X", "1Gx", "0.5", "99999999P"})
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
}

TEST(SettingValues, SwitchesCountsAndSignals) {
  for (const char* text : {"1", "TRUE", " yes", "On "}) EXPECT_EQ(parse_switch(text), true) << text;
  for (const char* text : {"0", "false", "No", "off"}) EXPECT_EQ(parse_switch(text), false) << text;
  EXPECT_EQ(parse_switch("2"), std::nullopt);
  for (const char* text : {"-1", "3x", "4294967296", "1.0"})
    EXPECT_EQ(parse_count(text), std::nullopt) << text;
  for (const char* text : {"TERM", "sigterm", "15"}) EXPECT_EQ(parse_signal(text), SIGTERM) << text;
  EXPECT_EQ(parse_signal("SIGRTMIN+2"), SIGRTMIN + 2);
  for (const char* text : {"KILL", "9", "SEGV", "0", "32", "RTMIN+21"})
    EXPECT_EQ(parse_signal(text), std::nullopt) << text;
}

TEST(SettingTable, EveryDefaultParsesAndIsInTheManual) {
  const std::string manual = read_file(test::source("docs/reference/settings.md")).value();
  std::string table;
  for (const SettingSpec& spec : setting_table()) {
    Settings settings;
    EXPECT_TRUE(spec.parse(spec.fallback, settings)) << spec.name;
    table += fmt::format("| `{}` | `{}` | `{}` | {} | {} |\n", spec.name, spec.flag(), spec.fallback,
                         spec.help, spec.argument.empty() ? "a switch" : spec.accepted);
  }
  EXPECT_TRUE(manual.find("---|\n" + table + "\n") != std::string::npos)
      << "docs/reference/settings.md needs these rows:\n"
      << table;
}

TEST(SettingTable, ABadValueNamesTheSettingAndItsForms) {
  for (const char* assignment :
       {"HKC_SKIP=(", "HKC_COMPRESS=20", "HKC_TIMEOUT=0", "HKC_INCREMENTAL=101", "HKC_LOG=all"}) {
    const Result<Settings> settings = apply_settings({}, {assignment});
    ASSERT_FALSE(settings) << assignment;
    EXPECT_THAT(settings.error().what, HasSubstr(std::string(assignment, 7)));
    EXPECT_THAT(settings.error().advice, testing::StartsWith("use "));
  }
}

TEST(SettingTable, ValuesReachTheirFields) {
  const Settings settings =
      apply_settings({}, {"HKC_FREEZE= CTA", "HKC_COMPILE=eager", "HKC_CACHE=off", "HKC_COMPRESS=9",
                          "HKC_KEEP=", "HKC_TIER_P=on", "HKC_DATA_PATH=direct", "HKC_MANAGED=host",
                          "HKC_SOCKETS=Reset", "HKC_LOG=debug", "HKC_DIR=/a b/./c/"})
          .value();
  EXPECT_EQ(settings.freeze, FreezeMode::cta);
  EXPECT_EQ(settings.compile, Compile::eager);
  EXPECT_EQ(settings.cache_dir, "");
  EXPECT_EQ(settings.compress.level, 9);
  EXPECT_EQ(settings.keep, 3U);
  EXPECT_TRUE(settings.tier_p);
  EXPECT_EQ(settings.data_path, DataPath::direct);
  EXPECT_EQ(settings.managed, ManagedMemory::host);
  EXPECT_EQ(settings.sockets, Sockets::reset);
  EXPECT_EQ(settings.log, LogLevel::debug);
  EXPECT_EQ(settings.dir, "/a b/c");
}

TEST(SiteFile, GivesDefaultsThatTheEnvironmentOverrides) {
  const test::TempDir folder;
  const std::string config = "HKC_CONFIG=" + folder / "hkc.conf";
  EXPECT_THAT(load_settings({config}).error().what, HasSubstr("can't open"));
  write_file(folder / "hkc.conf",
             "# Ours.\n\nHKC_KEEP = 7\r\nHKC_DIR=\"/scratch/my images\"\nHKC_INTERVAL=1h")
      .value();
  const Settings settings = load_settings({"HKC_INTERVAL=off", config}).value();
  EXPECT_EQ(settings.keep, 7U);
  EXPECT_EQ(settings.dir, "/scratch/my images");
  EXPECT_EQ(settings.interval, 0s);
  for (const char* line : {"HKC_KEEP=many", "HKC_KEEP", "KEEP=1"}) {
    write_file(folder / "hkc.conf", std::string("\n") + line).value();
    EXPECT_THAT(load_settings({config}).error().what, HasSubstr("hkc.conf:2: ")) << line;
  }
}

}  // namespace
}  // namespace hkc
