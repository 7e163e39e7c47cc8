// hkc-ptx, as a user runs it.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/unit/ptx_read/inputs.h"

namespace hkc::ptx::test {
namespace {

using hkc::test::Outcome;
using Json = nlohmann::json;

class Tool : public testing::Test {
 protected:
  Outcome tool(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), hkc::test::built("bin/hkc-ptx"));
    return hkc::test::run({.argv = arguments, .cwd = folder_.path()});
  }

  // Kernel name to its report.
  Json scan(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"scan", "--json"});
    const Outcome outcome = tool(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Json report = Json::parse(outcome.out);
    Json by_name = Json::object();
    for (const Json& kernel : report.at("kernels")) {
      EXPECT_FALSE(by_name.contains(kernel.at("name"))) << kernel;
      by_name[kernel.at("name").get<std::string>()] = kernel;
    }
    return by_name;
  }

  std::string file(const std::string& name, std::string_view contents) const {
    write_file(folder_ / name, contents).value();
    return name;
  }

  void expect_refusal(const std::vector<std::string>& arguments, int status, std::string_view message) const {
    const Outcome outcome = tool(arguments);
    EXPECT_EQ(outcome.status, status) << message;
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(contains(outcome.err, message));
  }

  hkc::test::TempDir folder_;
};

constexpr const char* kScale = "_Z5scalePfi";
constexpr const char* kMark = "_Z4markPi";

TEST_F(Tool, ScanSaysHowEachKernelFreezes) {
  Json kernels = scan({input_path("lz4.fatbin")});
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[kScale]["freeze"], "inflight");
  EXPECT_EQ(kernels[kScale]["loops"], true);
  EXPECT_EQ(kernels[kScale]["arch"], "sm_100");
  EXPECT_EQ(kernels[kMark]["loops"], false);
  for (const char* mode : {"cta", "drain"}) {
    EXPECT_EQ(scan({input_path("lz4.fatbin"), "--freeze", mode})[kScale]["freeze"], mode);
  }
}

TEST_F(Tool, ScanKeepsApartAKernelThatStopsInOnlySomeLoops) {
  // A vector register, which can't be saved, is live in the second loop.
  const std::string path = file("two.ptx", R"(.version 8.0
    .target sm_80
    .address_size 64
    .entry k(.param .u64 out, .param .u32 n) {
      .reg .b32 %i; .reg .b64 %a; .reg .v2 .b32 %v; .reg .pred %p;
      ld.param.u64 %a, [out]; ld.param.u32 %i, [n];
      one: sub.u32 %i, %i, 1; setp.ne.u32 %p, %i, 0; @%p bra one;
      ld.global.v2.b32 %v, [%a]; ld.param.u32 %i, [n];
      two: sub.u32 %i, %i, 1; setp.ne.u32 %p, %i, 0; @%p bra two;
      st.global.v2.b32 [%a+8], %v;
    })");
  const std::string text = tool({"scan", path}).out;
  EXPECT_TRUE(text.starts_with("partial   k\n")) << text;
  EXPECT_TRUE(contains(text, "1 kernel: 0 inflight, 1 partial, 0 cta, 0 drain\n"));
  EXPECT_TRUE(
      contains(text, "0 stop in each long loop, and 1 in only some\n      1  partial   stops in 1 of"));
  const Json report = Json::parse(tool({"scan", "--json", path}).out);
  EXPECT_EQ(report["kernels"][0]["partial"], true);
  EXPECT_EQ(report["reasons"][0]["partial"], true);
  EXPECT_EQ(report["counts"], (Json{{"inflight", 0}, {"partial", 1}, {"cta", 0}, {"drain", 0}}));
  EXPECT_EQ(scan({input_path("lz4.fatbin")})[kScale]["partial"], false);
}

TEST_F(Tool, ScanNamesTheFlagForKernelsWithoutPtx) {
  const Outcome outcome = tool({"scan", input_path("no_ptx.o")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.out, "drain     scale(float*, int)\n"));
  EXPECT_TRUE(
      contains(outcome.out, "2 kernels: 0 inflight, 0 cta, 2 drain\n      2  drain     its sm_80 code"));
  EXPECT_TRUE(contains(outcome.out, "-gencode arch=compute_80,code=compute_80"));
  EXPECT_TRUE(scan({input_path("no_ptx.o")})[kScale]["loops"].is_null());
}

TEST_F(Tool, ScanNamesAnOptionThatTheVariantsCannotHave) {
  Json kernel = scan({input_path("plain.fatbin")})[kScale];
  EXPECT_EQ(kernel["freeze"], "drain");
  EXPECT_TRUE(contains(kernel["reason"].get<std::string>(), "cache option"));
}

TEST_F(Tool, ScanAnswersForTheDeviceAskedAbout) {
  const auto freeze = [&](const char* arch) {
    return scan({input_path("mixed.fatbin"), "--arch", arch})[kScale]["freeze"];
  };
  EXPECT_NE(freeze("sm_89"), "drain");
  EXPECT_NE(freeze("12.0"), "drain");
  EXPECT_EQ(freeze("compute_80"), "drain");
  EXPECT_EQ(freeze("75"), "drain");
}

TEST_F(Tool, ScanListsARelocatableProgramsKernelOnce) {
  Json kernels = scan({input_path("relocatable")});
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_FALSE(kernels["_Z6callerPi"]["loops"].is_null());
}

TEST_F(Tool, ScanReadsArchivesAndCubins) {
  file("notes.txt", "odd");
  ASSERT_EQ(
      hkc::test::run({{HKC_AR, "rcs", folder_ / "lib.a", folder_ / "notes.txt", input_path("no_ptx.o")}})
          .status,
      0);
  EXPECT_EQ(scan({"lib.a"}).size(), 2);
  EXPECT_EQ(scan({file("k.cubin", assemble(kHeader + kernel_with("ret;"), "sm_90"))})["k"]["arch"], "sm_90");
  const std::string archive = read_file(folder_ / "lib.a").value();
  expect_refusal({"scan", file("cut.a", archive.substr(0, archive.size() / 2))}, 1, "cut.a: byte ");
}

TEST_F(Tool, ScanCountsCodeThatItCannotList) {
  EXPECT_TRUE(
      contains(tool({"scan", file("ir.fatbin", fatbin_of({"lto 80"}))}).out, "1 fatbin with only link-time"));
}

TEST_F(Tool, ReadsPtxAsEditorsSaveIt) {
  const std::string text = input("features.ptx");
  const auto each_character = [&](auto change) {
    std::string changed;
    for (const char c : text) changed += change(c);
    return changed;
  };
  const auto lines_end = [&](const std::string& end) {
    return each_character([&](char c) { return c == '\n' ? end : std::string{c}; });
  };
  const std::string little = each_character([](char c) { return std::string{c, '\0'}; });
  const std::string big = each_character([](char c) { return std::string{'\0', c}; });
  const Json expected = scan({input_path("features.ptx")});
  ASSERT_EQ(expected.size(), 1);
  for (const std::string& saved : {lines_end("\r\n"), lines_end("\r"), "\xef\xbb\xbf" + text, text + '\x1a',
                                   text + '\0', "\xff\xfe" + little, "\xfe\xff" + big, little}) {
    EXPECT_EQ(scan({file("saved.ptx", saved)}), expected);
  }
}

TEST_F(Tool, ExtractWritesEachPtxEntry) {
  const Outcome all = tool({"extract", input_path("plain.fatbin"), "-d", "new/folder"});
  ASSERT_EQ(all.out, "new/folder/plain.1.sm_90.ptx\nnew/folder/plain.2.sm_90a.ptx\n");
  EXPECT_NO_THROW(assemble(read_file(folder_ / "new/folder/plain.2.sm_90a.ptx").value(), "sm_90a"));
  EXPECT_EQ(tool({"extract", input_path("plain.fatbin"), "--arch", "sm_120"}).out, "./plain.1.sm_90.ptx\n");
  expect_refusal({"extract", input_path("no_ptx.o"), "-d", "unused"}, 1, "code=compute_80");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "unused"));
}

TEST_F(Tool, RewriteGivesAModuleThatAssembles) {
  ASSERT_EQ(tool({"extract", input_path("mixed.fatbin")}).status, 0);
  ASSERT_EQ(tool({"rewrite", "mixed.1.sm_80.ptx", "-o", "out.ptx"}).status, 0);
  const std::string variants = read_file(folder_ / "out.ptx").value();
  EXPECT_TRUE(contains(assemble(variants, "sm_90"), "resume"));
  EXPECT_EQ(tool({"rewrite", "mixed.1.sm_80.ptx"}).out, variants);
  expect_refusal({"rewrite", "out.ptx", "-o", "./out.ptx"}, 1, "is the input");
  EXPECT_EQ(read_file(folder_ / "out.ptx").value(), variants);
}

// All of their variants together would take 150 MB. They share a variable and a system call.
TEST_F(Tool, NeedsMemoryForOnlyOneKernelAtATime) {
  const auto module_with = [](int kernels) {
    std::string text =
        kHeader + ".const .u32 step;\n.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n";
    for (int i = 0; i < kernels; ++i) {
      text += fmt::format(R"(.entry k{}(.param .u64 at) {{ .reg .u64 a; .reg .u32 n, i; .reg .pred p;
        ld.param.u64 a, [at]; ld.const.u32 n, [step]; mov.u32 i, 0;
        again: red.global.add.u32 [a], i; add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra again;
        {{ .param .b32 r; .param .b64 x; st.param.b64 [x], a; call (r), vprintf, (x, x); }} ret; }})",
                          i);
    }
    return text;
  };
  ASSERT_EQ(tool({"rewrite", file("few.ptx", module_with(2)), "-o", "out.ptx"}).status, 0);
  EXPECT_TRUE(contains(assemble(read_file(folder_ / "out.ptx").value(), "sm_80"), "k1_hkc_resume"));
  const Outcome outcome = hkc::test::run(
      {.argv = {"/bin/sh", "-c", R"(ulimit -v 60000; "$0" rewrite "$1" | grep -c 'k499_hkc_resume(')",
                hkc::test::built("bin/hkc-ptx"), file("many.ptx", module_with(500))},
       .cwd = folder_.path()});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Tool, BadInputGetsOneClearLine) {
  const std::string program = input("relocatable");
  file("bad.ptx", kHeader + kernel_with("bra nowhere;"));
  expect_refusal({"scan", "bad.ptx"}, 1, "line 5, column 5: 'nowhere' is not declared");
  expect_refusal({"rewrite", "bad.ptx", "-o", "out.ptx"}, 1, "line 5, column 5");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out.ptx"));
  expect_refusal({"scan", "absent"}, 1, "absent: No such file");
  expect_refusal({"scan", "."}, 1, "Is a directory");
  expect_refusal({"scan", file("empty", "")}, 1, "empty: it is empty");
  expect_refusal({"scan", file("blob", std::string("\1\2\0\3\4", 5))}, 1, "blob: it is not a program");
  expect_refusal({"scan", file("cut", program.substr(0, program.size() / 2))}, 1, "is cut short");
  expect_refusal({"scan", file("cut.fatbin", input("lz4.fatbin").substr(0, 99))}, 1, "cut.fatbin: byte 16");
  expect_refusal({"scan", hkc::test::built("bin/hkc-ptx")}, 1, "holds no GPU code");
}

TEST_F(Tool, WrongUsageExitsWithTwo) {
  expect_refusal({}, 2, "--help");
  expect_refusal({"scan"}, 2, "FILE");
  expect_refusal({"scan", "x", "--arch", "hopper"}, 2, "such as sm_90");
  expect_refusal({"scan", "x", "--freeze", "now"}, 2, "inflight");
  EXPECT_TRUE(tool({"--version"}).out.starts_with("hkc-ptx "));
}

}  // namespace
}  // namespace hkc::ptx::test
