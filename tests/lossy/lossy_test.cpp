// Lossy snapshots, through hkc.h.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;
using testing::ContainsRegex;
using testing::HasSubstr;

class Lossy : public testing::Test {
 protected:
  Outcome start(const std::string& program, Words words,
                const std::string& libraries = built("lib/softgpu")) const {
    words.insert(words.begin(), built(program));
    const Environment env{{"LD_LIBRARY_PATH", libraries}, {"HKC_JOB", "job"},
                          {"HKC_DIR", folder_.path()},    {"HKC_KEEP", "1"},
                          {"HKC_CACHE", "off"},           {"HKC_LOG", "error"}};
    return run({words, env, folder_.path()}, std::chrono::hours(1));
  }

  std::string answers(const Words& commands) const { return start("programs/lossy_subject", commands).out; }

  std::string snapshot() const {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_.path())) {
      if (entry.path().extension() == ".snapshot") return entry.path();
    }
    return "";
  }

  void use_fixture(const std::string& name) const {
    fs::copy(source("tests/lossy/fixtures/" + name), folder_.path());
    fs::permissions(snapshot(), fs::perms::owner_read);
  }

  TempDir folder_{TempDir::Place::memory};
};

TEST_F(Lossy, RandomArraysKeepTheirBoundInEveryElement) {
  const char* count = getenv("TEST_ARRAYS");
  EXPECT_EQ(answers({fmt::format("random=0,{}", count != nullptr ? count : "60")}), "ok\n");
}

TEST_F(Lossy, AnArrayOfSeveralBatchesComesBack) { EXPECT_EQ(answers({"large"}), "ok\n"); }

TEST_F(Lossy, TheProgramsOwnStateNeitherMattersNorChanges) {
  EXPECT_EQ(answers({"fill", "hostile", "lossy=1,1e-3,64,64", "save", "children"}), "0\n0\n0\n0\nnone\n");
  EXPECT_EQ(answers({"lossy=1,1e-3,64,64", "recover", "error"}), "0\n1\nsmall\n");
}

TEST_F(Lossy, InspectShowsTheBoundAndTheRatio) {
  answers({"fill", "lossy=1,1e-3,1,4096", "save"});
  EXPECT_THAT(
      start("bin/hkc", {"inspect", snapshot()}).out,
      ContainsRegex("lossy +field: float\\[4096\\], bound 0.001, 16.0 KiB stored in .*, ratio [2-9]\\."));
  EXPECT_THAT(start("bin/hkc", {"inspect", "--json", snapshot()}).out, HasSubstr("\"bound\": 0.001"));
  EXPECT_EQ(start("bin/hkc", {"verify", snapshot()}).status, 0);
}

TEST_F(Lossy, ABoundThatZfpCannotKeepCostsNoMoreThanTheArray) {
  answers({"fill", "lossy=1,1e-30,4096", "save"});
  EXPECT_EQ(answers({"lossy=1,1,4096", "recover", "error"}), "0\n1\nnone\n");
  EXPECT_THAT(start("bin/hkc", {"inspect", snapshot()}).out, HasSubstr("ratio 1."));
}

TEST_F(Lossy, OnlyTheSameLossyArrayTakesLossyData) {
  answers({"fill", "lossy=1,1e-3,32,128", "save"});
  for (const char* other : {"exact=16384", "lossy=1,1e-3,128,32", "lossy=2,1e-3,16,128"})
    EXPECT_THAT(answers({other, "recover", "error"}),
                ContainsRegex("but a lossy float\\[32\\]\\[128\\] in.*large"));
  // A buffer that is protected anew, exactly, is exact.
  answers({"fill", "lossy=1,1e-3,32,128", "exact=16384", "save"});
  EXPECT_EQ(answers({"exact=16384", "recover", "error"}), "0\n1\nnone\n");
}

TEST_F(Lossy, SnapshotsOfEarlierCommitsOpen) {
  use_fixture("exact");
  EXPECT_EQ(answers({"lossy=1,1e-3,4096", "recover", "error"}), "0\n1\nnone\n");
  fs::remove(snapshot());
  use_fixture("lossy");
  EXPECT_EQ(answers({"lossy=1,1e-3,4,1024", "recover", "error"}), "0\n1\nsmall\n");
}

TEST_F(Lossy, BadArgumentsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"lossy=3,1,8", "the array 'field': its type must be"},
      {"lossy=1,1", "1 to 4 dimensions"},
      {"lossy=1,1,2,2,2,2,2", "1 to 4 dimensions"},
      {"lossy=1,1,8,0", "dimensions is 0"},
      {"lossy=1,1,4294967296,4294967296", "more than 2^36 elements"},
      {"lossy=1,0,8", "above 0, not 0; use hkc_protect()"},
      {"lossy=1,-1,8", "above 0"},
      {"lossy=1,nan,8", "above 0"},
      {"lossy=1,inf,8", "above 0"}};
  for (const auto& [command, message] : cases) EXPECT_THAT(answers({command}), HasSubstr(message));
  EXPECT_THAT(answers({"lossy=2,1,65536,65536", "save"}), HasSubstr("is not all readable memory"));
}

TEST_F(Lossy, OnlyLossyArraysNeedTheHelper) {
  const TempDir prefix;
  fs::create_directory(prefix / "lib");
  fs::copy(built("lib/libhkc.so"), prefix / "lib");
  const Outcome outcome = start("programs/lossy_subject", {"lossy=1,1,8", "exact=8", "save"},
                                prefix / "lib:" + built("lib/softgpu"));
  EXPECT_THAT(outcome.out, ContainsRegex("^can't start .*/libexec/hkc/hkc-zfp: No such file[^\n]*\n0\n0\n$"));
  EXPECT_THAT(run({{"ldd", built("lib/libhkc.so")}}).out, testing::Not(ContainsRegex("zfp|gomp|libm\\.")));
}

TEST_F(Lossy, TheHeatSampleTakesLittleRoomAndRecovers) {
  constexpr uint64_t kSide = 768;
  const Words size{fmt::format("n={}", kSide), "steps=3", "every=1"};
  const auto heat = [&](const char* more) {
    return start("samples/heat_lossy", {size[0], size[1], size[2], more});
  };
  EXPECT_EQ(heat("stop=1").status, 75);
  EXPECT_LE(fs::file_size(snapshot()), 0.15 * kSide * kSide * sizeof(float));
  EXPECT_THAT(heat("stop=2").out, HasSubstr("recovered at step 1"));
  const Outcome last = heat("stop=9");
  EXPECT_EQ(last.status, 0);
  EXPECT_THAT(last.out, ContainsRegex("recovered at step 2\nlargest error 0.000[1-4].*heat_lossy: correct"));
}

}  // namespace
}  // namespace hkc::test
