// hkc run --resume and --supervise.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <sstream>
#include <thread>

#include "src/control/client.h"
#include "src/jobs/interval.h"
#include "tests/jobs/steps.h"

namespace hkc::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class Resume : public StepsTest {
 protected:
  Outcome resume(const Words& commands, const Environment& env = {}) {
    return run(steps(hkc_run({"--resume"}), commands, env));
  }

  Words failures() const {
    const Result<std::string> text = read_file(folder_ / "hkc-images/failures.jsonl");
    std::istringstream lines(text ? *text : "");
    Words found;
    for (std::string line; std::getline(lines, line);) found.push_back(line);
    return found;
  }

  std::vector<pid_t> children_of(pid_t parent) const {
    std::vector<pid_t> found;
    for (const auto& [above, pid] : control::family_tree()) {
      if (above == parent) found.push_back(pid);
    }
    return found;
  }

  const Words once_{"step", "checkpoint", "die-once=died", "step"};
};

TEST_F(Resume, GoesOnOnceAndNotAfterTheFinish) {
  EXPECT_EQ(resume(once_).status, 128 + SIGKILL);
  EXPECT_THAT(failures(), ElementsAre(AllOf(HasSubstr(R"("cause":"signal")"),
                                            HasSubstr(R"("status":137,"from":null,"newest":1,)"))));
  EXPECT_EQ(resume(once_).out, "checkpoint: 1\ndie-once=died: 0\nstep: 2\n");
  EXPECT_EQ(resume(once_).out, "step: 1\ncheckpoint: 0\ndie-once=died: 0\nstep: 2\n");
}

TEST_F(Resume, KnowsOfRunsThatWereStartedWithoutIt) {
  run(steps(hkc_run({}), once_));
  EXPECT_THAT(resume(once_).out, HasSubstr("checkpoint: 1"));
  std::filesystem::remove(folder_ / "died");
  std::filesystem::remove(saved(".hkc").at(0));
  run(steps(hkc_run({}), once_));
  EXPECT_EQ(run({{built("bin/hkc-restart"), saved(".hkc").at(0)}}).status, 0);
  EXPECT_THAT(resume(once_).out, HasSubstr("checkpoint: 0"));
}

TEST_F(Resume, TermSavesAndExits) {
  for (const char* expected : {"1", "2", "3"}) {
    child_.emplace(steps(hkc_run({*expected == '2' ? "--supervise" : "--resume"}), {}));
    EXPECT_EQ(ask("step"), expected);
    child_->signal(SIGTERM);
    EXPECT_EQ(child_->wait().status, 75);
  }
  EXPECT_THAT(failures(), IsEmpty());
}

TEST_F(Resume, JobsInOneFolderKeepToTheirOwnImages) {
  const Words commands{"checkpoint", "checkpoint", "crash"};
  const std::vector<Environment> jobs{
      {},
      {{"SLURM_JOB_ID", "7"}},
      {{"SLURM_ARRAY_JOB_ID", "7"}, {"SLURM_ARRAY_TASK_ID", "1"}},
      {{"SLURM_ARRAY_JOB_ID", "7"}, {"SLURM_ARRAY_TASK_ID", "2"}},
      {{"HKC_JOB", "named"}, {"SLURM_ARRAY_TASK_ID", "1"}},
      {{"HKC_JOB", "named"}, {"SLURM_ARRAY_TASK_ID", "2"}},
      {{"HKC_JOB", "copies"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}},
      {{"HKC_JOB", "copies"}, {"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}}};
  for (const char* expected : {"checkpoint: 0\ncheckpoint: 0\n", "checkpoint: 1\n"}) {
    for (Environment env : jobs) {
      env["HKC_KEEP"] = "1";
      EXPECT_EQ(resume(commands, env).out, expected);
    }
    EXPECT_THAT(saved(".hkc"), SizeIs(jobs.size()));
  }
  EXPECT_EQ(resume({"checkpoint", "crash"}).out, "checkpoint: 0\n");
}

TEST_F(Resume, ARequeueSkipsAStepThatHasFinished) {
  EXPECT_EQ(resume({"step"}, {{"SLURM_JOB_ID", "7"}}).out, "step: 1\n");
  EXPECT_EQ(resume({"step"}, {{"SLURM_JOB_ID", "7"}}).out, "step: 1\n");
  const Outcome requeued = resume({"step"}, {{"SLURM_JOB_ID", "7"}, {"SLURM_RESTART_COUNT", "1"}});
  EXPECT_EQ(requeued.status, 0);
  EXPECT_EQ(requeued.out, "");
}

TEST_F(Resume, ANameHasOneLiveRunAndALostOneIsLogged) {
  child_.emplace(steps(hkc_run({"--resume", "--job=one"}), {}));
  ask("step");
  ask("checkpoint");
  Child plain(steps(hkc_run({"--job=one"}), {"step"}));
  const Outcome second = resume({"step"}, {{"HKC_JOB", "one"}});
  EXPECT_EQ(second.status, 125);
  EXPECT_THAT(second.err, HasSubstr("the job one is already running"));
  EXPECT_EQ(plain.wait().status, 125);
  child_->signal(SIGKILL);
  child_->wait();
  child_.emplace(steps(hkc_run({"--resume", "--job=one"}), {}));
  EXPECT_EQ(ask("step"), "2");
  EXPECT_THAT(failures(), ElementsAre(HasSubstr(R"("cause":"lost")")));
}

TEST_F(Resume, DamageMeansAnOlderImageButNeverAFreshStart) {
  const Words commands{"checkpoint", "step", "checkpoint", "crash"};
  resume(commands);
  damage(saved(".hkc").at(1));
  EXPECT_EQ(resume(commands).out, "checkpoint: 1\nstep: 1\ncheckpoint: 0\n");
  for (const size_t image : {0, 2}) damage(saved(".hkc").at(image));
  const Outcome outcome = resume(commands);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.out, "");
}

TEST_F(Resume, ImagesThatDoNotOpenAreNotTakenForNone) {
  resume(once_);
  std::filesystem::resize_file(saved(".hkc").at(0), 100);
  const Outcome outcome = resume(once_);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("none of its checkpoints can be read"));
  std::filesystem::remove(saved(".hkc").at(0));
  EXPECT_THAT(resume(once_).out, HasSubstr("checkpoint: 0"));
}

TEST_F(Resume, ATaskThatHasFinishedSitsOutTheRequeue) {
  const auto task = [&](const char* rank, const char* requeues) {
    return resume(once_, {{"SLURM_JOB_ID", "7"},
                          {"SLURM_RESTART_COUNT", requeues},
                          {"SLURM_PROCID", rank},
                          {"SLURM_STEP_NUM_TASKS", "2"}})
        .out;
  };
  EXPECT_THAT(task("0", "0"), EndsWith("checkpoint: 0\n"));
  EXPECT_THAT(task("1", "0"), EndsWith("step: 2\n"));
  EXPECT_THAT(task("0", "1"), HasSubstr("checkpoint: 1"));
  EXPECT_EQ(task("1", "1"), "");
}

TEST_F(Resume, AProgramThatIsSavedWithoutItsScriptNotesItsOwnFinish) {
  Words script = hkc_run({"--resume"});
  script.insert(script.end(), {"sh", "-c", R"("$0" "$@"; echo after)"});
  const Command command = steps(script, {"protect", "checkpoint", "exit=3"});
  EXPECT_THAT(run(command).err, AllOf(HasSubstr("not with the script that started it"),
                                      HasSubstr("its program did not finish")));
  EXPECT_EQ(run(command).out, "checkpoint: 1\n");
  const Command finishing = steps(script, {"protect", "checkpoint", "step"});
  for (int i = 0; i < 2; ++i) EXPECT_THAT(run(finishing).out, EndsWith("checkpoint: 0\nstep: 1\nafter\n"));
}

TEST_F(Resume, TheAutomaticIntervalFollowsTheLogAndTheMeasuredStall) {
  std::filesystem::create_directory(folder_ / "hkc-images");
  write_file(folder_ / "hkc-images/failures.jsonl", R"({"job":"one","since_failure_s":1000000})").value();
  child_.emplace(steps(hkc_run({"--job=one", "--interval=auto", "--log=debug"}), {}));
  EXPECT_THAT(child_->await_err("next checkpoint"), HasSubstr("in 60000 ms, for an MTBF of 1000"));
  ask("checkpoint");
  const std::string line = child_->await_err("checkpoint saved");
  double stall = 0;
  std::string unit;
  std::istringstream(line.substr(line.rfind("stall ") + 6)) >> stall >> unit;
  const std::string next = child_->await_err("next checkpoint");
  const double daly = jobs::daly_interval(unit == "ms)" ? stall / 1000 : stall, 1e6);
  EXPECT_NEAR(std::stod(next.substr(next.find(" in ") + 4)) / 1000 / daly, 1, 0.1);

  child_.emplace(steps(hkc_run({"--interval=auto", "--mtbf=1s"}), {}));
  for (int i = 0; i < 2; ++i) child_->await_err("checkpoint saved");
}

class Supervise : public Resume {
 protected:
  Outcome supervise(const Words& commands, Words flags = {}, const Environment& env = {}) {
    flags.insert(flags.begin(), {"--supervise", "--backoff=1ms"});
    return run(steps(hkc_run(flags), commands, env));
  }

  // "from:action" for each failure.
  Words responses() const {
    Words found;
    for (const std::string& line : failures()) {
      const size_t from = line.find("\"from\":") + 7;
      const size_t action = line.find("\"action\":") + 10;
      found.push_back(line.substr(from, line.find(',', from) - from) + ":" +
                      line.substr(action, line.find('"', action) - action));
    }
    return found;
  }
};

TEST_F(Supervise, RestartsAtOnceAfterProgress) {
  const Outcome outcome = supervise(once_, {"--backoff=1h"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "step: 1\ncheckpoint: 0\ncheckpoint: 1\ndie-once=died: 0\nstep: 2\n");
  EXPECT_THAT(responses(), ElementsAre("null:restart"));
}

TEST_F(Supervise, StandardOutputInAFileOfItsOwnIsCutBack) {
  for (const auto& [script, repeated] : {std::pair(R"(exec "$@" >out)", ""),
                                         {R"(exec "$@" >>out)", ""},
                                         {R"(exec "$@" >out 2>&1)", "step: 2\n"}}) {
    for (const char* file : {"died", "out"}) std::filesystem::remove(folder_ / file);
    Words before = hkc_run({"--supervise"});
    before.insert(before.begin(), {"sh", "-c", script, "sh"});
    EXPECT_EQ(run(steps(before, {"step", "checkpoint", "step", "die-once=died"})).status, 0);
    EXPECT_EQ(run({{"grep", "-v", "^hkc: \\|^checkpoint: ", folder_ / "out"}}).out,
              fmt::format("step: 1\n{}step: 2\ndie-once=died: 0\n", repeated))
        << script;
  }
}

TEST_F(Supervise, AProgramsOwnStatusIsItsAnswer) {
  EXPECT_EQ(supervise({"checkpoint", "exit=3"}).status, 3);
  EXPECT_EQ(run({{built("bin/hkc"), "run", "--supervise", "no-such-program"}, {}, folder_.path()}).status,
            125);
  EXPECT_THAT(responses(), ElementsAre("null:exit", "null:exit"));
}

TEST_F(Supervise, GoesBackAndGivesUpOnACrashThatAlwaysComes) {
  EXPECT_EQ(supervise({"checkpoint", "checkpoint", "crash"}, {"--retries=6"}).status, 128 + SIGKILL);
  EXPECT_THAT(responses(), ElementsAre("null:restart", "2:restart", "2:go-back", "1:restart", "3:restart",
                                       "3:go-back", "1:restart", "4:give-up"));
}

TEST_F(Supervise, GetsPastACheckpointThatHoldsTheSeedOfItsFailure) {
  const Outcome outcome = supervise({"cuda", "output=out", "step", "checkpoint", "step", "doom-once=doomed",
                                     "checkpoint", "step", "meet-doom", "step"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(responses(), ElementsAre("null:restart", "2:restart", "2:go-back"));
  run(steps({}, {"cuda", "output=expected", "to=4"}));
  EXPECT_EQ(*read_file(folder_ / "out"), *read_file(folder_ / "expected"));
}

TEST_F(Supervise, TermEndsTheWait) {
  child_.emplace(steps(hkc_run({"--supervise", "--backoff=1h"}), {"crash"}));
  child_->await_err("restarting in 60.0 min");
  child_->signal(SIGTERM);
  EXPECT_EQ(child_->wait().status, 75);
}

TEST_F(Supervise, AProgramNeverHearsOfAGpuFault) {
  const Outcome outcome =
      supervise({"cuda", "to=2", "checkpoint", "to=9", "sum"}, {}, {{"SOFTGPU_FAULT_AT", "3000000"}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(Not(HasSubstr("CUDA error")), EndsWith(undisturbed({"cuda", "to=9", "sum"}))));
  EXPECT_THAT(failures(),
              ElementsAre(AllOf(HasSubstr(R"("cause":"gpu-fault")"), HasSubstr("ECC_UNCORRECTABLE"))));
}

TEST_F(Supervise, AFaultThatTheProgramHasNotSeenIsNotSaved) {
  const Outcome outcome = resume({"cuda", "launch", "checkpoint", "sum"},
                                 {{"SOFTGPU_FAULT_AT", "100000"}, {"HKC_FREEZE", "drain"}});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("checkpoint: -1 GPU 0 has had a fault"), HasSubstr("CUDA error")));
  EXPECT_THAT(saved(".hkc"), IsEmpty());
  EXPECT_THAT(failures(), ElementsAre(HasSubstr(R"("cause":"gpu-fault")")));
}

TEST_F(Supervise, ADeviceThatIsNotGivenBackIsNoRequestToExit) {
  const Outcome outcome =
      supervise({"cuda", "step", "checkpoint", "sum"}, {"--fault=checkpoint.resume:error"});
  EXPECT_THAT(responses(), testing::Contains("null:restart"));
  EXPECT_THAT(outcome.out, EndsWith(undisturbed({"cuda", "step", "sum"})));
}

TEST_F(Supervise, RestartsAProgramThatRecoversItsOwnBuffers) {
  const Outcome outcome =
      supervise({"cuda", "protect", "recover", "to=2", "snapshot", "to=3", "die-once=died", "to=5", "sum"});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("recover: 1"), EndsWith(undisturbed({"cuda", "to=5", "sum"}))));
}

TEST_F(Supervise, SnapshotsThatWereDiscardedAreNoProgress) {
  EXPECT_EQ(supervise({"protect", "snapshot", "snapshot", "discard", "crash"}, {"--retries=1"}).status,
            128 + SIGKILL);
  EXPECT_THAT(responses(), ElementsAre("null:restart", "null:give-up"));
}

// `make kills` sets TEST_KILLS. The program runs for as long as it is being killed, and its every step is
// compared.
TEST_F(Supervise, RandomKillsLeaveTheResultAsItIs) {
  const unsigned kills = getenv("TEST_KILLS") ? std::stoul(getenv("TEST_KILLS")) : 8;
  child_.emplace(steps(hkc_run({"--supervise", "--interval=10ms", "--backoff=0", "--retries=1000"}),
                       {"cuda", "output=out", "until=stop", "sum"}));
  child_->await_err("checkpoint saved");
  std::mt19937 random(7);
  unsigned in_restart = 0;
  unsigned in_checkpoint = 0;
  for (unsigned done = 0; done < kills;) {
    // A third come while the restart is loading. The others follow a checkpoint, and hit the next one or the
    // work.
    if (random() % 3 != 0) child_->await_err("checkpoint saved");
    std::this_thread::sleep_for(1us * (random() % 40'000));
    // The program alone, or its hkc-restart alone, or with them the writer of an image.
    std::vector<pid_t> victims = children_of(child_->pid());
    const std::vector<control::Endpoint> programs = control::find_descendants(child_->pid());
    if (victims.empty()) continue;
    const unsigned reach = random() % 3;
    if (reach == 0 && !programs.empty()) victims = {programs[0].pid};
    for (size_t i = 0; reach == 1 && i < victims.size(); ++i)
      std::ranges::copy(children_of(victims[i]), std::back_inserter(victims));
    const bool writing = !programs.empty() && !children_of(programs[0].pid).empty();
    for (const pid_t victim : victims) kill(victim, SIGKILL);
    in_restart += programs.empty() ? 1 : 0;
    in_checkpoint += writing ? 1 : 0;
    child_->await_err("the job failed");
    ++done;
  }
  write_file(folder_ / "stop", "").value();
  const Outcome outcome = child_->wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(failures(), SizeIs(kills));
  const std::string result = read_file(folder_ / "out").value();
  const std::string last = fmt::format("to={}", std::ranges::count(result, '\n'));
  EXPECT_THAT(outcome.out, EndsWith(undisturbed({"cuda", "output=expected", last, "sum"})));
  EXPECT_EQ(result, *read_file(folder_ / "expected"));
  unsigned resumed = 0;
  for (size_t at = 0; (at = outcome.err.find("hkc: resuming", at)) != std::string::npos; ++at) ++resumed;
  EXPECT_EQ(resumed, kills) << "it started afresh: " << outcome.err;
  std::printf("%u kills in %s steps: %u during a restart, %u while an image was being written\n", kills,
              last.c_str() + 3, in_restart, in_checkpoint);
}

}  // namespace
}  // namespace hkc::test
