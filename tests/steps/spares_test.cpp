// Spare hosts.
#include "src/jobs/launch/spares.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

// A probe that names any of `lost` fails.
jobs::Spares::Execute without(const Words& lost) {
  return [lost](const Words& probe) {
    const std::string hosts = "," + probe[probe.size() - 4] + ",";
    _exit(std::ranges::any_of(
        lost, [&](const std::string& host) { return hosts.find("," + host + ",") != std::string::npos; }));
  };
}

TEST(Spares, TakeThePlacesOfLostHostsInListsAndFiles) {
  const TempDir folder;
  const Settings settings = apply_settings({}, {"HKC_DIR=" + folder.path(), "HKC_SPARES=a,x,y,z,w"}).value();
  jobs::Spares spares(settings, true);
  const Words listed{"mpirun", "-H", "a:2,b:2,bb,c", "-n", "6"};
  EXPECT_EQ(spares.replace_lost(listed, "", without({})), "");
  EXPECT_EQ(spares.replace_lost(listed, "", without({"b", "c", "x"})), "the hosts b,c");
  EXPECT_EQ(spares.apply(listed, ""), (Words{"mpirun", "-H", "a:2,y:2,bb,z", "-n", "6"}));
  EXPECT_EQ(spares.replace_lost(listed, "", without({"y", "x"})), "the host y");
  EXPECT_EQ(spares.replace_lost(listed, "", without({"a", "x"})), "");

  EXPECT_EQ(spares.apply({"srun", "-wb,c", "--nodelist=c", "-J", "b"}, ""),
            (Words{"srun", "-ww,z", "--nodelist=z", "-J", "b"}));
  write_file(folder / "hosts", "# b\n me@b slots=2\n\nbb\n").value();
  const Words from_file = spares.apply({"mpirun", "--hostfile", "hosts"}, folder.path());
  EXPECT_EQ(read_file(from_file[2]).value(), "# b\n me@w slots=2\n\nbb\n");
}

TEST(Spares, NeedHostsThatAreNamedOneByOne) {
  for (const Words& launcher : {Words{"mpirun", "-n", "2"}, Words{"srun", "-w", "n[1-4]"}}) {
    const Outcome outcome =
        run({Words{built("bin/hkc"), "run", "--supervise", "--spares=x", "--"} + launcher + Words{"true"}});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, testing::HasSubstr("one by one"));
  }
  EXPECT_FALSE(apply_settings({}, {"HKC_SPARES=a,-oProxyCommand"}));
}

// `make test-spares` has the other forms and levels.
TEST(Spares, AScriptLosesAHostAndEndsOnASpare) {
  if (const Outcome trial =
          run({{source("tests/mpi/hosts.sh"), "unshare", "--pid", "--fork", "--mount-proc", "true"}});
      trial.status != 0)
    GTEST_SKIP() << "no test hosts: " << trial.err;
  const Outcome outcome = run(
      {{source("tests/steps/lose_host.sh"), built(""), mpi_program("mpirun"), "script", "partner", "2", "1"},
       mpi_environment()});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

}  // namespace
}  // namespace hkc::test
