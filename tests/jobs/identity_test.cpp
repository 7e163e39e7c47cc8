// --resume goes on only with the job that it was asked for, and --fresh starts over.
#include <csignal>
#include <filesystem>

#include "src/jobs/invocation.h"
#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class JobIdentity : public StepsTest {
 protected:
  JobIdentity() {
    write_file(folder_ / "one", "1").value();
    write_file(folder_ / "two", "22").value();
  }

  // A line of shell, in which `hkc` and `steps` are commands.
  Outcome shell(const std::string& line, Environment env = {}) const {
    env["PATH"] = built("bin") + ":" + folder_ / "bin:/usr/bin:/bin";
    fs::create_directories(folder_ / "bin");
    if (!fs::exists(folder_ / "bin/steps")) fs::copy(built("programs/jobs_steps"), folder_ / "bin/steps");
    Command command = steps({}, {}, env);
    command.argv = {"sh", "-c", line};
    return run(command);
  }

  const std::string resumed_ = "checkpoint: 1\n";
  const std::string afresh_ = "checkpoint: 0\n";
};

TEST_F(JobIdentity, AnotherCommandUnderOneNameIsRefusedAndChangesNothing) {
  shell("hkc run --job=sim -- steps to=1 checkpoint crash");
  const Outcome other = shell("hkc run --job=sim --supervise -- steps to=2 checkpoint crash");
  EXPECT_EQ(other.status, 125);
  EXPECT_EQ(other.out, "");
  EXPECT_THAT(other.err, AllOf(HasSubstr("[steps to=1 checkpoint crash]"),
                               HasSubstr("[steps to=2 checkpoint crash]"), Not(HasSubstr("restarting"))));
  EXPECT_EQ(shell("hkc run --job=sim --resume -- bin/steps to=1 checkpoint crash").out, resumed_);
}

TEST_F(JobIdentity, TheCommandIsTheOneTypedAndNotTheOneAfterAnExec) {
  write_file(folder_ / "job.sh", "exec steps checkpoint crash").value();
  shell("hkc run --job=sim --resume -- sh job.sh small");
  EXPECT_EQ(shell("hkc run --job=sim --resume -- sh job.sh large").status, 125);
  EXPECT_EQ(shell("hkc run --job=sim --resume -- sh job.sh small").out, resumed_);
}

TEST_F(JobIdentity, TheEndOfAVeryLongCommandCounts) {
  const std::string line = "hkc run --job=sim --resume -- steps checkpoint crash $(seq 40000) ";
  EXPECT_EQ(shell(line + "a").out, afresh_);
  EXPECT_EQ(shell(line + "b").status, 125);
  EXPECT_EQ(shell(line + "a").out, resumed_);
}

TEST_F(JobIdentity, AnotherInputIsAnotherJob) {
  const std::string line = "hkc run --resume -- steps checkpoint read=9 crash ";
  for (const std::string& start : {afresh_, resumed_}) {
    EXPECT_EQ(shell(line + "</dev/null").out, start + "read=9: 0\n");
    EXPECT_EQ(shell(line + "<one").out, start + "read=9: 1\n");
    EXPECT_EQ(shell(line + "<two").out, start + "read=9: 2\n");
  }
  const Environment named{{"HKC_JOB", "sim"}};
  shell(line + "<one", named);
  EXPECT_THAT(shell(line + "<two", named).err, AllOf(HasSubstr("/one]"), HasSubstr("/two]")));
  EXPECT_EQ(shell(line, named).status, 125);
}

TEST_F(JobIdentity, PathsMoveWithTheJobsFolder) {
  for (const char* name : {"", "sim"}) {
    const std::string line = "hkc run --resume -- steps checkpoint crash --data=$PWD/x <input";
    shell("rm -rf a b c; mkdir a; cp one a/input; cd a; " + line, {{"HKC_JOB", name}});
    EXPECT_EQ(shell("mv a b; cd b; " + line, {{"HKC_JOB", name}}).out, resumed_);
    EXPECT_EQ(shell("cp -a b c; cd c; " + line, {{"HKC_JOB", name}}).out, resumed_);
  }
}

TEST_F(JobIdentity, AnInputThatWasMappedIsTheSameInput) {
  shell("hkc run --resume -- steps checkpoint crash <one");
  EXPECT_EQ(shell("mv one uno; hkc run --resume --map $PWD/one=$PWD/uno -- steps checkpoint crash <uno").out,
            resumed_);
}

TEST_F(JobIdentity, TasksAreComparedOneByOne) {
  const auto task = [&](const char* rank, const std::string& word) {
    return shell("hkc run --job=sim --resume -- steps checkpoint crash " + word,
                 {{"SLURM_PROCID", rank}, {"SLURM_STEP_NUM_TASKS", "2"}});
  };
  task("0", "left");
  task("1", "right");
  EXPECT_EQ(task("1", "left").status, 125);
  EXPECT_EQ(task("0", "left").out, resumed_);
  EXPECT_EQ(task("1", "right").out, resumed_);
}

TEST_F(JobIdentity, AnImageWithoutARecordIsJudgedByItsArgumentsAndItsInput) {
  const Environment named{{"HKC_JOB", "sim"}};
  shell("LD_PRELOAD=" + built("lib/libhkc.so") + " steps checkpoint crash a <one", named);
  EXPECT_EQ(shell("hkc run --resume -- steps checkpoint crash b <one", named).status, 125);
  EXPECT_EQ(shell("hkc run --resume -- env steps checkpoint crash b <one", named).status, 125);
  EXPECT_EQ(shell("hkc run --resume -- steps checkpoint crash a <two", named).status, 125);
  EXPECT_EQ(shell("hkc run --resume -- env steps checkpoint crash a <one", named).out, resumed_);
  EXPECT_EQ(shell("hkc run --resume -- sh may-exec-it.sh <one", named).out, resumed_);
}

TEST_F(JobIdentity, TheRestartItselfRefusesAnotherCommand) {
  shell("hkc run -- steps checkpoint crash");
  const jobs::Claimant other{{.command = {"other"}, .program = "/other"}, true};
  const Outcome refused = shell("hkc-restart --for=" + other.to_text() + " hkc-images");
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("not as [other]"));
}

TEST_F(JobIdentity, ARequeueKnowsTheCommandsOfOneNameApart) {
  const auto step = [&](const char* requeues, const std::string& commands) {
    return shell("hkc run --job=sim --resume -- steps " + commands,
                 {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", requeues}});
  };
  step("0", "step");
  EXPECT_EQ(step("1", "step").out, "");
  EXPECT_EQ(step("1", "checkpoint crash").out, afresh_);
  const Outcome skipped = step("2", "step");
  EXPECT_EQ(skipped.status, 0);
  EXPECT_EQ(skipped.out, "");
  EXPECT_EQ(step("2", "checkpoint crash").out, resumed_);
}

TEST_F(JobIdentity, BufferSnapshotsServeAnyCommand) {
  shell("hkc run --job=sim --resume -- steps protect to=3 snapshot crash");
  EXPECT_THAT(shell("hkc run --job=sim --resume -- steps protect recover step crash").out,
              HasSubstr("step: 4"));
  EXPECT_THAT(shell("hkc run --job=sim --fresh -- steps protect recover step").out, HasSubstr("step: 1"));
}

TEST_F(JobIdentity, AChangedProgramIsNamedAndATouchedOneIsNot) {
  write_file(folder_ / "job.sh", "exec steps checkpoint crash\n").value();
  const std::string line = "hkc run --resume -- sh job.sh";
  shell(line);
  EXPECT_THAT(shell("touch job.sh bin/steps; " + line).err, Not(HasSubstr("has changed")));
  const Outcome outcome = shell("echo >>job.sh; echo >>bin/steps; " + line);
  EXPECT_EQ(outcome.out, resumed_);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("/job.sh has changed"), HasSubstr("/steps has changed")));
}

TEST_F(JobIdentity, FreshStartsOverForGood) {
  shell("hkc run --job=sim --resume -- steps checkpoint crash");
  EXPECT_EQ(shell("hkc run --job=sim --fresh -- steps step crash").out, "step: 1\n");
  EXPECT_THAT(saved(".hkc"), SizeIs(1));
  EXPECT_EQ(shell("hkc run --job=sim --resume -- steps step crash").out, "step: 1\n");
  shell("hkc clean");
  EXPECT_THAT(saved(".hkc"), IsEmpty());
}

TEST_F(JobIdentity, FreshCountsOnceInASupervisedOrRequeuedJob) {
  EXPECT_THAT(shell("hkc run --fresh --supervise -- steps checkpoint die-once=died").out,
              HasSubstr(resumed_));
  const auto allocation = [&](const char* id, const char* requeues) {
    return shell("hkc run --job=sim --fresh -- steps checkpoint crash",
                 {{"SLURM_JOB_ID", id}, {"SLURM_RESTART_COUNT", requeues}})
        .out;
  };
  EXPECT_EQ(allocation("7", "0"), afresh_);
  EXPECT_EQ(allocation("7", "1"), resumed_);
  EXPECT_EQ(allocation("8", "1"), afresh_);
}

}  // namespace
}  // namespace hkc::test
