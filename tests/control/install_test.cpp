// An installed tree, moved from where it was put; and upgrades of it.
#include <filesystem>

#include "src/base/settings/table.h"
#include "src/base/version.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Installed : public SubjectTest {
 protected:
  void SetUp() override {
    const Outcome outcome = run({{HKC_CMAKE, "--install", built(""), "--prefix", room_ / "first"}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    fs::rename(room_ / "first", prefix_);
  }

  Outcome doctor(const std::string& check) {
    return run({{prefix_ + "/bin/hkc", "doctor", "--softgpu", check}, {}, folder_.path()});
  }

  // What bash offers for the last word of `line`.
  std::string completions(const std::string& tool, Words line) {
    line.insert(line.begin(), {"bash", "-c",
                               R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_${1//-/_}" 2>&-;
                                  echo "${COMPREPLY[*]}")",
                               prefix_ + "/share/bash-completion/completions/" + tool, tool});
    return run({line, {}, folder_.path()}).out;
  }

  // Another link of the library, with its code at other addresses, whose variants can be made wrong.
  void upgrade() {
    fs::copy_file(built("tests/libhkc_mutant.so"), prefix_ + "/lib/new.so");
    fs::rename(prefix_ + "/lib/new.so", prefix_ + "/lib/libhkc.so");
  }

  // Not in /dev/shm, which is often mounted noexec.
  TempDir room_;
  const std::string prefix_ = room_ / "moved here";
};

TEST_F(Installed, WorksWhereverItIsAndNeedsOnlyGlibc) {
  const Outcome outcome = doctor("restart-driver");
  EXPECT_THAT(outcome.out, ContainsRegex("driver +works [^\n]*moved here/lib/softgpu"));
  EXPECT_THAT(outcome.out, ContainsRegex("restart-driver +works"));
  EXPECT_THAT(doctor("variants").out, ContainsRegex("variants +works"));
  for (const char* file :
       {"bin/hkc", "bin/hkc-ptx", "bin/hkc-restart", "lib/libhkc.so", "lib/softgpu/libcuda.so.1",
        "libexec/hkc/hkc-probe", "libexec/hkc/hkc-probe-static", "libexec/hkc/hkc-publish"}) {
    const std::string needs = run({{"ldd", prefix_ + "/" + file}}).out;
    EXPECT_THAT(needs, HasSubstr("libc.so.6")) << file;
    EXPECT_THAT(needs, Not(ContainsRegex("libstdc|libgcc|libcud|libzstd|liblz4|\\.deps"))) << file;
  }
}

TEST_F(Installed, BringsItsOwnZfp) {
  const std::string needs = run({{"ldd", prefix_ + "/libexec/hkc/hkc-zfp"}}).out;
  for (const std::string library : {"libzfp", "libgomp"})
    EXPECT_THAT(needs, ContainsRegex("moved here/[^\n]*lib/hkc/" + library));
  EXPECT_THAT(needs, Not(ContainsRegex("libstdc|libgcc|\\.deps")));
}

TEST_F(Installed, HasManPagesAndCompletionForEveryFlag) {
  const std::string page = read_file(prefix_ + "/share/man/man1/hkc.1").value();
  const std::string flags = completions("hkc", {"run", "--"});
  for (const SettingSpec& spec : setting_table()) {
    EXPECT_THAT(page, HasSubstr(std::string(spec.name)));
    EXPECT_THAT(flags, HasSubstr(spec.flag()));
  }
  EXPECT_THAT(read_file(prefix_ + "/share/man/man1/hkc-restart.1").value(), HasSubstr("any\\-owner"));
  EXPECT_TRUE(fs::exists(prefix_ + "/share/modulefiles/hkc/" + version()));
  for (const char* name : {"a.hkc", "a.txt"}) write_file(folder_ / name, "").value();
  EXPECT_EQ(completions("hkc", {"doc"}), "doctor\n");
  EXPECT_EQ(completions("hkc", {"run", "--freeze", "=", ""}), "inflight cta drain\n");
  EXPECT_EQ(completions("hkc", {"run", "--", "ls", "--"}), "\n");
  EXPECT_EQ(completions("hkc", {"verify", "a"}), "a.hkc\n");
  EXPECT_EQ(completions("hkc-restart", {"--files", "c"}), "check cut\n");
  EXPECT_EQ(completions("hkc-ptx", {"scan", "--ar"}), "--arch\n");
}

TEST_F(Installed, AnUpgradeStrandsNeitherAnImageNorARunningProgram) {
  child_.emplace(Command{{prefix_ + "/bin/hkc", "run", "--softgpu", "--", prefix_ + "/libexec/hkc/hkc-probe"},
                         {{"SOFTGPU_HOLD_AT", "3000000"}, {"HKC_CACHE", "off"}},
                         folder_.path()});
  child_->write_input("launch tier_u 1 0\n");
  ASSERT_THAT(child_->await_out("probe: "), HasSubstr("ok"));
  child_->await_err("held at");
  const std::string before = checkpoint();
  ASSERT_THAT(child_->await_err("checkpoint saved"), ContainsRegex(" [1-9] in flight"));
  upgrade();
  const std::string after = checkpoint();
  for (const std::string& image : {before, after}) {
    child_.emplace(Command{{prefix_ + "/bin/hkc-restart", image}});
    checkpoint();
    child_->write_input("finish\n");
    EXPECT_THAT(child_->await_out("probe: "), HasSubstr("ok"));
    EXPECT_EQ(finish().status, 0);
  }
}

}  // namespace
}  // namespace hkc::test
