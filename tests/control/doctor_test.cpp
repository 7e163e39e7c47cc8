#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/control/subject.h"
#include "tools/probe/kernels.h"

namespace hkc::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Doctor : public testing::Test {
 protected:
  Outcome examine(Words arguments, Environment env = {}) {
    arguments.insert(arguments.begin(), {prefix_ + "/bin/hkc", "doctor", "--patience=2m"});
    env.insert(usual_.begin(), usual_.end());
    const Outcome outcome = run({arguments, env, folder_.path()}, std::chrono::minutes(8));
    EXPECT_TRUE(std::filesystem::is_empty(restored_.path())) << "a process ended with a restored context";
    EXPECT_TRUE(std::filesystem::is_empty(folder_.path())) << "it left files behind";
    return outcome;
  }

  // Doctor finds its library beside itself, so the mutant needs an installation of its own.
  void install_mutant() {
    prefix_ = home_ / "mutant";
    std::filesystem::create_directories(prefix_ + "/bin");
    std::filesystem::create_directories(prefix_ + "/lib");
    std::filesystem::copy_file(built("bin/hkc"), prefix_ + "/bin/hkc");
    for (const char* same : {"bin/hkc-restart", "libexec"})
      std::filesystem::create_symlink(built(same), prefix_ + "/" + same);
    std::filesystem::copy_file(built("tests/libhkc_mutant.so"), prefix_ + "/lib/libhkc.so");
  }

  // What an ordinary run's debug log says of how doctor's tier T kernel will freeze.
  std::string plan_of_tier_t_kernel(Environment env) {
    env.insert(usual_.begin(), usual_.end());
    Child probe(
        {{built("bin/hkc"), "run", "--log=debug", "--", built("libexec/hkc/hkc-probe")}, env, home_.path()});
    probe.write_input("launch tier_t 1 0\n");
    return probe.await_err("tier_t ");
  }

  TempDir folder_{TempDir::Place::memory};
  TempDir home_;
  TempDir restored_;
  std::string prefix_ = built(".");
  const Environment usual_{{"LD_LIBRARY_PATH", built("lib/softgpu")},
                           {"XDG_STATE_HOME", home_.path()},
                           {"SOFTGPU_RESTORED_DIR", restored_.path()}};
};

TEST_F(Doctor, EveryLineWorksOnSoftgpuAndIsInTheManual) {
  const Outcome outcome =
      examine({"--softgpu"},
              {{"LD_LIBRARY_PATH", ""}, {"HKC_FREEZE", "drain"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "4"}});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  const std::string manual = read_file(source("docs/reference/commands.md")).value();
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(0, line.find(' '));
    if (name.empty() || name == "namespaces") continue;
    EXPECT_THAT(line, ContainsRegex("^[a-z-]+ +works "));
    EXPECT_THAT(manual, HasSubstr("`" + name + "`"));
  }
  EXPECT_THAT(outcome.out, ContainsRegex("restart-direct +works +CTAs: [0-9]+ finished, [1-9]"));
  if (namespaces_forbidden()) {
    EXPECT_THAT(outcome.out, ContainsRegex("namespaces +fails [^\n]*\n +not needed"));
  }
}

// softgpu's parser is ours, and a GPU's driver is not.
TEST_F(Doctor, ItsKernelsAndTheirVariantsAssemble) {
  write_file(folder_ / "probe.ptx", probe::module_text()).value();
  ASSERT_EQ(run({{built("bin/hkc-ptx"), "rewrite", "--tier-p", "probe.ptx", "-o", "variants.ptx"},
                 {},
                 folder_.path()})
                .status,
            0);
  for (const char* file : {"probe.ptx", "variants.ptx"}) {
    const Outcome assembled = run({{toolkit("bin/ptxas"), "-arch=sm_90", file}, {}, folder_.path()});
    EXPECT_EQ(assembled.status, 0) << assembled.err;
  }
}

TEST_F(Doctor, NamesWhatFailsAndDoesNotTryWhatBuildsOnIt) {
  const struct {
    Environment env;
    std::string line;
    std::string why;
  } cases[] = {
      {{{"SOFTGPU_DRIVER_VERSION", "12040"}}, "driver", "too old"},
      {{{"SOFTGPU_DEVICES", "0"}}, "gpu", "CUDA_ERROR_NO_DEVICE"},
      {{{"SOFTGPU_MPS", "1"}}, "gpu", "MPS"},
      {{{"SOFTGPU_FAIL", "cuCheckpointProcessRestore"}}, "checkpoint-calls", "cuCheckpointProcessRestore"}};
  for (const auto& [env, line, why] : cases) {
    const Outcome outcome = examine({"freeze-tier-t"}, env);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, ContainsRegex(line + " +fails [^\n]*" + why + "[^\n]*\n +[a-z]"));
    EXPECT_THAT(outcome.out, ContainsRegex("freeze-tier-t +not tried +it needs '" + line + "'"));
  }
}

TEST_F(Doctor, NamesTheCallThatHangsThenStopsAndKillsNothing) {
  Environment env = usual_;
  env["SOFTGPU_HANG"] = "cuCheckpointProcessRestore";
  const Outcome outcome = hkc({"doctor", "--json", "--patience=6s", "restart-driver"}, env, folder_.path());
  const size_t at = outcome.err.find("(pid ");
  ASSERT_NE(at, std::string::npos) << outcome.err;
  const pid_t left = std::stoi(outcome.err.substr(at + 5));
  EXPECT_THAT(read_file(fmt::format("/proc/{}/maps", left)).value(), HasSubstr("hkc-probe"));
  kill(left, SIGKILL);

  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              ContainsRegex("checkpoint-calls +fails +the driver hangs: cuCheckpointProcessRestore"));
  EXPECT_THAT(nlohmann::json::parse(outcome.out).at("checks").back().dump(),
              HasSubstr("nothing more after a hang"));
  const std::string dump =
      read_file(std::filesystem::directory_iterator(folder_.path())->path() / "hang.txt").value();
  for (const char* part : {"/task/", "/fd\n0 pipe:", "[stack]"}) EXPECT_THAT(dump, HasSubstr(part));
  EXPECT_TRUE(std::filesystem::is_empty(home_.path())) << "a timeout was remembered";
}

TEST_F(Doctor, TurnsOffAWayOfFreezingThatGivesAWrongResultUntilItPasses) {
  install_mutant();
  EXPECT_THAT(examine({"freeze-tier-t"}, {{"TEST_MUTATION", "unstarted"}}).out,
              ContainsRegex("freeze-tier-t +fails +wrong result[^\n]*\n +tier T is now off"));
  EXPECT_THAT(examine({"failed-trials"}).out, ContainsRegex("failed-trials +fails [^\n]*: tier T\n"));

  EXPECT_THAT(plan_of_tier_t_kernel({{"HKC_CACHE", "off"}}),
              testing::AllOf(HasSubstr("freezes "), testing::Not(HasSubstr("(tier T)"))));
  EXPECT_THAT(plan_of_tier_t_kernel({{"HKC_CACHE", "off"}, {"HKC_FAILED_TRIALS", "off"}}),
              HasSubstr("(tier T)"));
  EXPECT_THAT(plan_of_tier_t_kernel({{"HKC_CACHE", "off"}, {"SOFTGPU_NAME", "other"}}),
              HasSubstr("(tier T)"));

  EXPECT_EQ(examine({"freeze-tier-t"}).status, 0);
  EXPECT_THAT(examine({"failed-trials"}).out, ContainsRegex("failed-trials +works"));
}

TEST_F(Doctor, FailsOnlyForWhatTheSettingsNeed) {
  Environment env{{"SOFTGPU_FAIL", "cuMemMap"}};
  const Outcome outcome = examine({"data-path-direct"}, env);
  EXPECT_THAT(outcome.out, ContainsRegex("data-path-direct +fails [^\n]*\n +not needed"));
  EXPECT_EQ(outcome.status, 0);
  env["HKC_DATA_PATH"] = "direct";
  EXPECT_EQ(examine({"data-path-direct"}, env).status, 1);
}

TEST_F(Doctor, ChecksTheUsersSettingsAndFolder) {
  EXPECT_THAT(examine({"settings"}, {{"HKC_KEEP", "many"}}).out, ContainsRegex("settings +fails .*HKC_KEEP"));
  EXPECT_THAT(examine({"image-folder"}, {{"HKC_DIR", "/proc/images"}}).out,
              ContainsRegex("image-folder +fails "));
  EXPECT_EQ(examine({"frob"}).status, 2);
  EXPECT_EQ(hkc({"doctor", "--patience=0"}).status, 2);
}

TEST_F(Doctor, SaysSoIfTheDriverDoesNotLoad) {
  const TempDir broken;
  write_file(broken / "libcuda.so.1", "").value();
  const Outcome outcome = examine({}, {{"LD_LIBRARY_PATH", broken.path()}});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("host-restart +works"));
  EXPECT_THAT(outcome.out, ContainsRegex("driver +fails [^\n]*libcuda.so.1[^\n]*\n[^\n]*--softgpu"));
}

TEST_F(Doctor, SeesTheStaticRuntimeThroughNvidiasLibrary) {
  const Outcome outcome =
      examine({"static-runtime"}, {{"LD_LIBRARY_PATH", source(".deps/compat/cuda-compat")}});
  EXPECT_THAT(outcome.out, ContainsRegex("driver +works [^\n]*cuda-compat"));
  EXPECT_THAT(outcome.out, ContainsRegex("static-runtime +works"));
}

}  // namespace
}  // namespace hkc::test
