#include <gmock/gmock.h>
#include <unistd.h>

#include "src/base/settings/settings.h"
#include "src/base/size_limit.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc {
namespace {

using namespace std::literals;
using testing::HasSubstr;

class SiteSyntax : public testing::Test {
 protected:
  SiteSyntax() {
    setenv("WHO", "me too", 1);
    setenv("EMPTY", "", 1);
    unsetenv("UNSET");
  }

  Result<Settings> load(std::string_view text) const {
    write_file(path_, text).value();
    return load_settings({"HKC_CONFIG=" + path_});
  }

  test::TempDir folder_;
  std::string path_ = folder_ / "hkc.conf";
};

TEST_F(SiteSyntax, GivesTheValuesThatBashDoes) {
  for (const char* text : {
           "HKC_DIR=/a  # it's fast",
           "HKC_DIR=/a#b",
           "  export\tHKC_DIR=\"/a b\" # x",
           "HKC_DIR='/$WHO # \\'",
           "HKC_DIR=/$WHO/${WHO}s/\"$WHO\"'$WHO'",
           R"(HKC_DIR=/my\ images/\$WHO/"\$\"\a'")",
           "HKC_DIR=/a$/\"b$\"$",
           "HKC_DIR=/${UNSET:-a b}/${EMPTY:-c}${EMPTY-d}/${WHO:-$UNSET}/${UNSET:-${EMPTY:-\"}\"}}",
           "HKC_DIR=/$UID/$HOSTNAME",
           "BASE=/a; WHO=you\nHKC_DIR=$BASE/$WHO;",
           "export HKC_KEEP=2 HKC_DIR=/a/${EMPTY}\\\nb",
           "HKC_DIR=/a\nHKC_KEEP= HKC_DIR=$HKC_DIR/b\nexport HKC_DIR HKC_KEEP",
           "#!/bin/sh\nHKC_DIR=\"/caf\u00e9 \u201cx\u201d\"",
       }) {
    const Result<Settings> ours = load(text);
    ASSERT_TRUE(ours) << text << ": " << ours.error().message();
    EXPECT_EQ(ours->dir, test::run({{"bash", "-c", R"(. "$0"; printf %s "$HKC_DIR")", path_}}).out) << text;
  }
}

TEST_F(SiteSyntax, TakesAnyLineEndsAndWhatAShellWouldNot) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const std::string text = fmt::format(
        "\xef\xbb\xbf# site{0}HKC_KEEP = 7{0}HKC_INTERVAL=30 min # "
        "often{0}HKC_SKIP=^(a|b)${0}HKC_DIR=/a\\{0}b{0}",
        end);
    const Settings settings = load(text).value();
    EXPECT_EQ(settings.keep, 7U);
    EXPECT_EQ(settings.interval, 30min);
    EXPECT_EQ(settings.skip, "^(a|b)$");
    EXPECT_EQ(settings.dir, "/ab");
    EXPECT_THAT(load(text + "oops").error().what, HasSubstr("hkc.conf:7: 'oops'"));
  }
  EXPECT_EQ(load("HKC_KEEP=7\nHKC_KEEP=")->keep, 3U);
}

TEST_F(SiteSyntax, RefusesByItsLineWhatItCannotRead) {
  std::string doubling = "A=aaaa";
  std::string nested = "HKC_DIR=";
  for (int count = 0; count < 10'000; ++count) {
    doubling += ";A=$A$A";
    nested += "${A:-";
  }
  for (const auto& [line, why] : std::initializer_list<std::pair<std::string, const char*>>{
           {"HKC_DIR=$UNSET/images", "$UNSET is not set"},
           {"HKC_DIR=/$(whoami)", "commands are not run"},
           {"HKC_DIR=\"/`whoami`\"", "commands are not run"},
           {"HKC_DIR=/${WHO%x}", "only $NAME"},
           {"HKC_DIR=/tmp/$$", "only $NAME"},
           {"HKC_DIR=${UNSET:-/a", "closing } is missing"},
           {"HKC_DIR=\"/a", "closing \" is missing"},
           {"HKC_DIR=/it's", "closing ' is missing"},
           {"HKC_DIR=\u201c/a\u201d", "typographic"},
           {"HKC_DIR=~alice/images", "~NAME"},
           {"HKC_DIR=/a // fast", "'//' follows"},
           {"HKC_DIR=/a && true", "'&&' follows"},
           {"HKC_DIR=/a ; fast", "'fast' does not set"},
           {"HKC_DIR=/a\x1a", "control character"},
           {"H\0K\0"s, "UTF-16"},
           {"HKC_KEP=1", "HKC_KEP is not a setting"},
           {"HKC_KEEP=many", "bad value"},
           {"source /etc/other", "does not set"},
           {doubling, "more than 1 MiB"},
           {nested, "only $NAME"},
       }) {
    const Result<Settings> loaded = load("HKC_KEEP=1\n" + line + "\nHKC_KEEP=2\n");
    ASSERT_FALSE(loaded) << why;
    EXPECT_THAT(loaded.error().what, testing::AllOf(HasSubstr("hkc.conf:2: "), HasSubstr(why)));
  }
}

TEST_F(SiteSyntax, DoesNotEndAJobsChildThatLacksAVariable) {
  write_file(path_, "HKC_CACHE=~/$WHO\n").value();
  const test::Outcome outcome =
      test::run({{test::built("bin/hkc"), "run", "env", "-u", "WHO", "-u", "HOME", "echo", "ran"},
                 {{"HKC_CONFIG", path_}, {"HOME", folder_.path()}},
                 folder_.path()});
  EXPECT_EQ(outcome.out + outcome.err, "ran\n");
}

TEST(SizeLimits, HoldToTheByte) {
  const test::TempDir folder;
  const SizeLimit limit{8 << 10, "a test"};
  write_file(folder / "file", std::string(limit.bytes, 'x')).value();
  EXPECT_EQ(read_within(folder / "file", limit)->size(), limit.bytes);
  write_file(folder / "file", std::string(limit.bytes + 1, 'x')).value();
  for (const std::string& path : {folder / "file", "/dev/zero"s})
    EXPECT_EQ(read_within(path, limit).error().what, path + " is larger than 8 KiB, the limit for a test");
}

TEST(SizeLimits, MakeEveryCommandRefuseAHugeFileInLittleMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "a sanitized program can't start under ulimit -v";
#endif
  const test::TempDir folder;
  write_file(folder / "big", "").value();
  ASSERT_EQ(truncate((folder / "big").c_str(), off_t{8} << 30), 0);
  for (const auto& [line, why] : std::initializer_list<std::pair<std::string, const char*>>{
           {"$0/hkc-ptx scan big", "big is larger than 1 GiB"},
           {"$0/hkc-ptx scan /dev/zero", "can't read /dev/zero"},
           {"$0/hkc plan --cost 1m --log big", "big is larger than 256 MiB"},
           {"HKC_CONFIG=big $0/hkc run true", "big is larger than 1 MiB"},
           {"HKC_CONFIG=/dev/zero $0/hkc-restart .", "/dev/zero is larger than 1 MiB"},
       }) {
    const test::Outcome outcome =
        test::run({{"bash", "-c", "ulimit -v 100000; " + line, test::built("bin")}, {}, folder.path()});
    EXPECT_NE(outcome.status, 0) << line;
    EXPECT_THAT(outcome.err, HasSubstr(why));
  }
}

}  // namespace
}  // namespace hkc
