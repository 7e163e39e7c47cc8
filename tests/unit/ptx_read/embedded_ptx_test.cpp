// The PTX that ptxas leaves inside a cubin, and when it is not to be used.
#include "ptx-inject/fatbin/embedded_ptx.h"

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/link/program.h"
#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/unit/ptx_read/inputs.h"

namespace hkc::ptx::test {
namespace {

// A kernel with a long loop that runs `step` on %f0, and may read the word at %rd0.
std::string looping(const std::string& step) {
  return kHeader + R"(.file 1 "k.cu"
.visible .entry k(.param .u64 at, .param .u32 trips) {
.reg .pred %p; .reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .f32 %f<4>;
ld.param.u64 %rd0, [at]; ld.param.u32 %r0, [trips]; ld.global.v2.f32 {%f0, %f1}, [%rd0];
again:
)" + step +
         R"(
sub.u32 %r0, %r0, 1; setp.ne.u32 %p, %r0, 0; @%p bra again;
st.global.f32 [%rd0], %f0;
ret;
}
)";
}

const std::string kFused = "fma.rn.f32 %f0, %f0, %f1, %f1;";

std::string with_line_info(const std::string& ptx, std::vector<std::string> options = {}) {
  options.emplace_back("-lineinfo");
  return assemble(ptx, "sm_86", options);
}

std::string replaced(std::string bytes, std::string_view old, std::string_view fresh) {
  EXPECT_NE(bytes.find(old), std::string::npos) << old;
  for (size_t at = 0; (at = bytes.find(old)) != std::string::npos;) bytes.replace(at, old.size(), fresh);
  return bytes;
}

Result<std::vector<Source>> sources_of(const std::string& image, Choice choice = Choice::as_driver) {
  return select_ptx(capture_image(static_cast<const void*>(image.data())).value(), 86, choice);
}

// What hkc-ptx says of a cubin like those of ptxas 12, which don't record their options.
std::string scan_without_options(const std::string& ptx) {
  const hkc::test::TempDir folder;
  write_file(folder / "k.cubin", replaced(with_line_info(ptx), ".note.nv.tkinfo", ".note.nv.unread")).value();
  return hkc::test::run(
             {{hkc::test::built("bin/hkc-ptx"), "scan", folder / "k.cubin"}, {{"HKC_CACHE", "off"}}})
      .out;
}

TEST(EmbeddedPtx, ComesWithItsOptionsAndAssemblesToTheSameCode) {
  const std::vector<std::string> options = {"--fmad=false", "-dlcm=cg", "-maxrregcount=40"};
  const std::string cubin = with_line_info(input("features_lines.ptx"), options);
  const Source source = sources_of(cubin)->at(0);
  EXPECT_EQ(source.target, Target{80});
  EXPECT_EQ(source.options,
            (AssemblerOptions{.fmad = false, .load_cache = "cg", .max_registers = 40, .line_info = true}));
  EXPECT_TRUE(load_program({source}));
  EXPECT_TRUE(cubins_run_alike(cubin, assemble(std::string(source.text), "sm_86", options)));
  EXPECT_FALSE(cubins_run_alike(cubin, assemble(std::string(source.text), "sm_86")));
  EXPECT_EQ(whole_cubin(cubin + "more"), cubin);
}

TEST(EmbeddedPtx, IsFoundInAFatbinThatHasNoOther) {
  for (const Choice choice : {Choice::as_driver, Choice::newest_ptx})
    EXPECT_TRUE(contains(sources_of(input("lines.fatbin"), choice)->at(0).text, ".entry"));
}

TEST(EmbeddedPtx, IsRefusedIfItMayNotBeWhatWasAssembled) {
  const std::string cubin = with_line_info(looping(kFused));
  EXPECT_TRUE(sources_of(cubin));
  EXPECT_TRUE(fails_with(sources_of(replaced(cubin, ".entry k", ".entry j")), "lacks the kernel k"));
  EXPECT_TRUE(fails_with(sources_of(replaced(cubin, ".target sm_80", ".target sm_75")), "another target"));
  EXPECT_TRUE(fails_with(sources_of(with_line_info(looping(".loc 1 1 1 " + kFused))), "which is missing"));
  EXPECT_TRUE(fails_with(sources_of(with_line_info(looping("/*\n// */" + kFused))), "block comment"));
  EXPECT_TRUE(fails_with(sources_of(with_line_info(looping(kFused), {"-c"})), "without its PTX"));
  EXPECT_TRUE(fails_with(sources_of(with_line_info(looping(kFused), {"-Ofc=max"})), "option '-Ofc'"));
}

TEST(EmbeddedPtx, OfADamagedCubinIsAnErrorAtWorst) {
  const std::string cubin = with_line_info(looping(kFused));
  for (size_t at = 0; at < cubin.size(); ++at) {
    std::string damaged = cubin;
    damaged[at] = static_cast<char>(~damaged[at]);
    if (const auto image = capture_image(std::string_view(damaged))) (void)load_program(*image, 86);
  }
}

TEST(UnrecordedOptions, AreNoObstacleWhereTheyChangeNothing) {
  for (const std::string& step :
       {kFused, std::string("mul.rn.f32 %f0, %f0, %f1; add.f32 %f0, %f0, %f1;"),
        std::string("sub.f32 %f2, %f0, %f1; mul.f32 %f3, %f2, %f1; ex2.approx.f32 %f0, %f3;")})
    EXPECT_TRUE(contains(scan_without_options(looping(step)), "1 inflight")) << step;
}

TEST(UnrecordedOptions, MakeAKernelDrainIfTheyCouldChangeIt) {
  for (const char* step : {"mul.f32 %f2, %f0, %f1; add.f32 %f0, %f2, %f1;",
                           "div.full.f32 %f2, %f0, %f1; neg.f32 %f3, %f2; sub.f32 %f0, %f1, %f3;",
                           "mul.f32 %f2, %f0, %f1; mov.b32 %r1, %f2; xor.b32 %r1, %r1, 0; mov.b32 %f3, %r1; "
                           "add.f32 %f0, %f3, %f1;",
                           ".local .f32 x; mul.f32 %f2, %f0, %f1; st.local.f32 [x], %f2; ld.local.f32 %f3, "
                           "[x]; add.f32 %f0, %f3, %f1;"})
    EXPECT_TRUE(contains(scan_without_options(looping(step)), "--fmad could change its rounding")) << step;
  EXPECT_TRUE(contains(scan_without_options(looping("ld.volatile.global.u32 %r0, [%rd0];")), "a cache mode"));
}

}  // namespace
}  // namespace hkc::ptx::test
