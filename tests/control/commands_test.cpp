#include <filesystem>
#include <nlohmann/json.hpp>

#include "src/base/file.h"
#include "src/base/version.h"
#include "src/image/writer.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using State = image::CtaRun::State;
using testing::HasSubstr;
using testing::Not;

class Commands : public SubjectTest {
 protected:
  std::string image_of(const image::Launch& launch) {
    const image::Manifest manifest{.program = launch.kernel,
                                   .device = {.initialised = true, .launches = {launch}}};
    image::Writer writer =
        image::Writer::create({.folder = folder_.path(), .name = "a", .numbered = true}, manifest).value();
    writer.add_blob("memory", std::string(8192, 'x') + std::string(4096, '\0'));
    writer.set_timing({.freeze_us = 1500, .stall_us = 20'250});
    writer.commit();
    return writer.outcome()->path;
  }

  const image::Launch small_{"_Z4stepPf",
                             {4, 3, 1},
                             {64, 1, 1},
                             5,
                             3,
                             4,
                             {{State::finished, 5}, {State::in_flight, 3}, {State::unstarted, 4}}};
};

TEST_F(Commands, AllHaveHelpAndVersionAndAreInTheManual) {
  const std::string manual = read_file(source("docs/reference/commands.md")).value();
  for (const std::string command :
       {"run", "checkpoint", "status", "inspect", "verify", "list", "clean", "flatten"}) {
    const Outcome help = hkc({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Usage: hkc " + command));
    EXPECT_EQ(hkc({command, "--version"}).out, fmt::format("hkc {}\n", version()));
    EXPECT_THAT(manual, HasSubstr("## hkc " + command));
  }
}

TEST_F(Commands, WrongUsageIsStatus2AndOneLine) {
  for (const Words& words : std::vector<Words>{{},
                                               {"frob"},
                                               {"run"},
                                               {"run", "--"},
                                               {"run", "--frob", "true"},
                                               {"run", "--dir"},
                                               {"checkpoint"},
                                               {"checkpoint", "me"},
                                               {"status", "0"},
                                               {"verify", "a", "b"},
                                               {"flatten", "a"}}) {
    const Outcome outcome = hkc(words);
    EXPECT_EQ(outcome.status, 2) << testing::PrintToString(words);
    EXPECT_EQ(count_lines(outcome.err, ""), 1U) << outcome.err;
  }
}

TEST_F(Commands, RunPassesFlagsAsSettingsAndTheRestUntouched) {
  const Outcome outcome =
      hkc({"run", "--keep", "9", "--tier-p", "--freeze=cta", "sh", "-c",
           R"(echo "$HKC_KEEP $HKC_TIER_P $HKC_FREEZE $HKC_DIR|$0|$1|$2"; exit 7)", "--keep", "[a,b]", ""},
          {{"HKC_KEEP", "1"}}, folder_.path());
  EXPECT_EQ(outcome.out, "9 true cta " + folder_ / "hkc-images|--keep|[a,b]|\n");
  EXPECT_EQ(outcome.status, 7);
}

TEST_F(Commands, RunsOwnFailuresAreStatus125) {
  for (const auto& [words, reason] : std::vector<std::pair<Words, std::string>>{
           {{"run", "--interval", "soon", "true"}, "1h30m"},
           {{"run", "no-such-program"}, "not in PATH"},
           {{"run", "--", folder_.path()}, "can't run"},
           {{"run", built("programs/control_static")}, "linked statically"}}) {
    const Outcome outcome = hkc(words);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
}

TEST_F(Commands, RunFindsItsLibrariesAndSiteFileUnderAnyPrefix) {
  const TempDir disk;
  const std::string prefix = disk / "my prefix";
  for (const std::string file : {"/bin/hkc", "/lib/libhkc.so", "/lib/softgpu/libcuda.so.1"}) {
    fs::create_directories(fs::path(prefix + file).parent_path());
    fs::copy_file(built(file.substr(1)), prefix + file);
  }
  fs::create_directory(prefix + "/etc");
  write_file(prefix + "/etc/hkc.conf", "HKC_KEEP=1\n").value();
  start({{"LD_PRELOAD", ""}, {"LD_LIBRARY_PATH", ""}}, {prefix + "/bin/hkc", "run", "--softgpu", "--"});
  EXPECT_EQ(ask("cuda"), 0);
  checkpoint();
  checkpoint();
  EXPECT_THAT(images(), testing::ElementsAre(2));
}

TEST_F(Commands, AProcessWithoutHkcIsANegativeAnswerAndUnharmed) {
  start({{"LD_PRELOAD", ""}});
  const Outcome outcome = hkc({"checkpoint", pid()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("does not run under hkc"));
  EXPECT_EQ(finish().status, 0);
}

TEST_F(Commands, StatusAndTheSavedLineCountARunningKernelsCtas) {
  child_.emplace(Command{{built("bin/hkc"), "run", "--softgpu", "--cache", "off",
                          built("samples/monte_carlo"), "ctas=500", "paths=100000"},
                         {},
                         folder_.path()});
  child_->await_err("launched");
  const std::string counts = "CTAs: [0-9]+ finished, [0-9]+ in flight, [1-9][0-9]* unstarted";
  // On a busy machine the kernel may not stop within the moment that status allows it.
  std::string status;
  for (int tries = 0; tries < 20 && status.find("CTAs:") == std::string::npos; ++tries)
    status = hkc({"status", pid()}).out;
  EXPECT_THAT(status, testing::ContainsRegex("kernel +simulate_paths[^\n]*" + counts));
  checkpoint();
  EXPECT_THAT(child_->await_err("checkpoint saved"), testing::ContainsRegex(counts));
}

TEST_F(Commands, InspectGivesTheKeysOfTheContract) {
  const std::string path = image_of(small_);
  const auto json = nlohmann::json::parse(hkc({"inspect", "--json", path}).out);
  EXPECT_EQ(json.at("format"), 1);
  EXPECT_GT(json.at("bytes").at("raw"), 12288);
  EXPECT_EQ(json.at("bytes").at("zero"), 4096);
  EXPECT_EQ(json.at("bytes").at("stored"), fs::file_size(path));
  EXPECT_EQ(json.at("timing").at("freeze_ms"), 1.5);
  EXPECT_EQ(json.at("timing").at("stall_ms"), 20.25);
  EXPECT_EQ(json.at("launches").at(0).at("kernel"), "_Z4stepPf");
  EXPECT_EQ(json.at("launches").at(0).at("ctas").dump(), R"({"finished":5,"in_flight":3,"unstarted":4})");
}

TEST_F(Commands, InspectDrawsTheGrid) {
  const std::string text = hkc({"inspect", image_of(small_)}).out;
  EXPECT_THAT(text, HasSubstr("step(float*)"));
  EXPECT_THAT(text, testing::ContainsRegex(" ####\n +#>>>\n +\\.\\.\\.\\.\n"));

  // One CTA in flight among two billion still shows.
  const uint64_t half = 1 << 30;
  const std::string large =
      hkc({"inspect",
           image_of({"k",
                     {2 * half - 1, 1, 1},
                     {},
                     half,
                     1,
                     half - 2,
                     {{State::finished, half}, {State::in_flight, 1}, {State::unstarted, half - 2}}})})
          .out;
  EXPECT_THAT(large, testing::ContainsRegex("#\n +>\\.{63}\n"));
  EXPECT_LT(count_lines(large, ""), 64U);
}

TEST_F(Commands, NamesFromTheProgramStayText) {
  const std::string hostile = "a\"\x1b[2J\n\xc2\x9b";
  const std::string path = image_of({hostile + "\xff"});
  const std::string text = hkc({"inspect", path}).out;
  for (const char* control : {"\x1b", "J\n", "\xc2\x9b"}) EXPECT_THAT(text, Not(HasSubstr(control)));
  EXPECT_EQ(nlohmann::json::parse(hkc({"inspect", "--json", path}).out).at("launches").at(0).at("kernel"),
            hostile + "\xef\xbf\xbd");
}

TEST_F(Commands, VerifyAndListTellWholeFromDamaged) {
  const std::string whole = image_of(small_);
  std::string bytes = read_file(whole).value();
  bytes[6000] ^= 1;
  write_file(folder_ / "altered.hkc", bytes).value();
  write_file(folder_ / "short.hkc", bytes.substr(0, 5000)).value();
  EXPECT_EQ(hkc({"verify", whole}).out, whole + ": ok\n");
  for (const char* name : {"altered.hkc", "short.hkc", "missing.hkc"}) {
    const Outcome outcome = hkc({"verify", folder_ / name});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(count_lines(outcome.err, name), 1U);
  }
  const Outcome listed = hkc({"list"}, {{"HKC_DIR", folder_.path()}});
  EXPECT_THAT(listed.out, testing::ContainsRegex("full [^\n]*a-000001.hkc\n"));
  EXPECT_THAT(listed.out, testing::ContainsRegex("damaged [^\n]*short.hkc: truncated"));
  EXPECT_EQ(hkc({"list", folder_ / "missing"}).status, 1);
}

}  // namespace
}  // namespace hkc::test
