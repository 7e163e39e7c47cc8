// Cubins that compilers make while the program runs, and that a later run takes from a cache.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {
namespace {

class Compilers : public testing::Test {
 protected:
  Outcome under_hkc(const std::vector<std::string>& argv, const Environment& env = {}) const {
    return Trial(argv, env_ + env).finish();
  }

  Outcome make_cubin(const std::string& how, const Environment& env = {}) const {
    return under_hkc({built("programs/compilers"), how, "trips=1"}, env);
  }

  std::string scan() const {
    return run({{built("bin/hkc-ptx"), "scan", cubin_}, {{"HKC_CACHE", folder_ / "cache"}}}).out;
  }

  // For a kernel with a product that ptxas fuses into a sum.
  std::vector<std::string> ptxas_command() const {
    write_file(folder_ / "spin.ptx", R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry spin(.param .u64 words, .param .u32 trips) {
  .reg .u64 a; .reg .u32 i, n; .reg .f32 x, y; .reg .pred p;
  ld.param.u64 a, [words]; ld.param.u32 n, [trips]; mul.lo.u32 n, n, 10; mov.u32 i, 0;
again:
  cvt.rn.f32.u32 x, i; mul.f32 y, x, x; add.f32 x, y, x; red.global.add.u32 [a], i;
  add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra again;
  st.global.f32 [a + 4], x;
  ret;
})")
        .value();
    return {toolkit("bin/ptxas"), "-arch=sm_80", folder_ / "spin.ptx", "-o", cubin_};
  }

  // With no compiler at work, since the cubin is there.
  void expect_frozen_in_flight() const {
    const Scenario scenario({"programs/compilers", "nvrtc", "trips=1000", "ctas=4"}, env_);
    Trial trial(scenario, env_, {0.3});
    const Checkpoint checkpoint = trial.checkpoint();
    ASSERT_EQ(checkpoint.launches.size(), 1);
    EXPECT_GT(checkpoint.launches[0].in_flight, 0);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
    trial.restart(checkpoint.image);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  }

  const TempDir folder_;
  const std::string cubin_ = folder_ / "spin.cubin";
  const Environment env_ = {{"HKC_CACHE", folder_ / "cache"}, {"TEST_CUBIN", cubin_}};
};

class EachCompiler : public Compilers, public testing::WithParamInterface<const char*> {};

TEST_P(EachCompiler, MakesACubinThatFreezesInALaterRun) {
  const Outcome first = make_cubin(GetParam(), {{"HKC_LOG", "debug"}});
  ASSERT_EQ(first.status, 0) << first.err;
  EXPECT_THAT(first.err, testing::HasSubstr("spin freezes in flight"));
  expect_frozen_in_flight();
}

INSTANTIATE_TEST_SUITE_P(All, EachCompiler, testing::Values("nvrtc", "linked", "optimised"),
                         name_of_parameter);

TEST_F(Compilers, AreWatchedThroughDlsymToo) {
  for (const char* how : {"found_by_default", "found_by_handle"}) {
    std::filesystem::remove_all(folder_ / "cache");
    std::filesystem::remove(cubin_);
    EXPECT_EQ(make_cubin(how).status, 0) << how;
  }
}

// A program that found them would take it that their library is loaded.
TEST_F(Compilers, HaveHooksThatDlsymDoesNotFind) {
  const Outcome outcome = under_hkc({built("programs/compilers_absent")});
  EXPECT_EQ(outcome.status, 0) << outcome.out;
}

TEST_F(Compilers, AreWatchedInALibraryThatLoadsThemForItself) {
  const Outcome outcome =
      under_hkc({built("programs/compilers_absent"), built("programs/compiler_plugin.so")});
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_FALSE(std::filesystem::is_empty(folder_ / "cache/ptx"));
}

TEST_F(Compilers, HaveTheirOptionsJudged) {
  make_cubin("nvrtc", {{"TEST_OPTION", "-Xptxas=-dlcm=cs"}});
  EXPECT_THAT(scan(), testing::HasSubstr("a cache option that the driver's JIT does not have"));
}

TEST_F(Compilers, LeaveNoPtxForALinkThatIsOnlyPartlyOptimised) {
  make_cubin("partly_optimised");
  EXPECT_THAT(scan(), testing::HasSubstr("comes without its PTX; let the program compile it"));
}

TEST_F(Compilers, LeaveNoPtxForACubinThatHasChangedSince) {
  ASSERT_EQ(make_cubin("nvrtc").status, 0);
  std::string cubin = read_file(cubin_).value();
  write_file(cubin_, cubin.substr(0, cubin.size() - 1)).value();  // As CuPy has it.
  EXPECT_THAT(scan(), testing::HasSubstr("1 inflight"));
  cubin[cubin.find("Cuda compilation tools")] = 'c';
  write_file(cubin_, cubin).value();
  EXPECT_THAT(scan(), testing::HasSubstr("comes without its PTX"));
}

TEST_F(Compilers, IncludePtxasAsAProcessOfTheJob) {
  const std::vector<std::string> ptxas = ptxas_command();
  ASSERT_EQ(run({ptxas}).status, 0);
  // This one leaves the old output as it is.
  ASSERT_EQ(under_hkc({ptxas[0], "--version", ptxas[2], "-o", cubin_}).status, 0);
  EXPECT_THAT(scan(), testing::HasSubstr("comes without its PTX"));
  ASSERT_EQ(under_hkc(ptxas).status, 0);
  expect_frozen_in_flight();
}

TEST_F(Compilers, ThatWereNotWatchedGetAdviceForTheToolAtHand) {
  std::vector<std::string> ptxas = ptxas_command();
  ptxas.emplace_back("-lineinfo");
  ASSERT_EQ(run({ptxas}).status, 0);
  // Like a cubin of ptxas 12, it then does not record its options.
  std::string cubin = read_file(cubin_).value();
  cubin[cubin.find(".note.nv.tkinfo")] = '_';
  write_file(cubin_, cubin).value();
  std::filesystem::create_directory_symlink(built("lib/softgpu"), folder_ / "cupy");
  const Outcome outcome = make_cubin("nvrtc", {{"HKC_LOG", "debug"}, {"LD_LIBRARY_PATH", folder_ / "cupy"}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("spin runs as the original: [^\n]*--fmad[^\n]*CUPY_CACHE_DIR"));
}

}  // namespace
}  // namespace hkc::test
