// A job script with mpirun steps, under one `hkc run --resume`.
#include "tests/steps/script.h"

#include <random>
#include <set>

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::Not;

void stop_by_signal(MpiJob& job) {
  job.signal(SIGTERM);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 75) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("checkpoint saved"));
}

Outcome finish(MpiJob& job) {
  Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

TEST(Steps, AScriptGoesOnInItsStepAndThenToTheLaterOnes) {
  const std::string text = R"sh(
    echo begin >>log
    printf '42\n43\n' >input
    READS=1 $MPIRUN -n 2 $COUNTER one 40 <input | tee one.out | wc -l >>log
    gate between
    $MPIRUN -n 2 $COUNTER two 10 7 >two.out 2>/dev/null
    echo "status $?" >>log)sh";
  const Script script(text);
  {
    MpiJob job = script.start({"--resume"});
    script.reach("one");
    job.checkpoint();
    // The step ends, and the script goes on, before the crash.
    script.open("one");
    script.reach("between");
    kill(descendant_named(job.pid(), "bash"), SIGKILL);
    EXPECT_EQ(job.wait().status, 137);
  }
  EXPECT_THAT(run({{built("bin/hkc-restart"), script.folder / "hkc-images"}}).err,
              HasSubstr("hkc run --resume"));
  {
    MpiJob job = script.start({"--resume"});
    script.reach("between");
    script.open("between");
    script.reach("two");
    stop_by_signal(job);
  }
  script.open("two");
  MpiJob job = script.start({"--resume"});
  EXPECT_THAT(finish(job).err, HasSubstr("from checkpoint 2"));
  EXPECT_EQ(script.files()["log"], "begin\n41\nstatus 7\n");
  EXPECT_EQ(script.files(), undisturbed(text, {"one", "between", "two"}));

  EXPECT_EQ(run({{built("bin/hkc"), "clean", script.folder / "hkc-images"}}).status, 0);
  EXPECT_TRUE(script.images().empty());
}

// The reader takes nothing before the checkpoint, so the output lies in every buffer on its way.
TEST(Steps, OutputThatTheScriptHasNotReadIsSavedAndALostRankRestartsTheJob) {
  const Script script(R"sh(
    $MPIRUN -n 1 bash -c 'seq 400000 & gate printing; wait' </dev/null | { gate reader; cksum >sum; } &
    $MPIRUN -n 2 $COUNTER one 10 >one.out
    echo "status $?" >>log
    wait
    seq 400000 | cksum | cmp - sum)sh");
  MpiJob job = script.start({"--supervise"});
  for (const char* gate : {"printing", "reader", "one"}) script.reach(gate);
  job.checkpoint();
  kill(descendant_named(job.pid(), "steps_counter"), SIGKILL);
  job.await_err("from checkpoint 1");
  for (const char* gate : {"printing", "reader", "one"}) script.open(gate);
  finish(job);
  EXPECT_EQ(script.files()["log"], "status 0\n");
}

TEST(Steps, TheirImagesStayAndGoWithTheScripts) {
  const Script script("$MPIRUN -n 2 $COUNTER one 10 >one.out; gate after");
  const auto stored = [&] {
    std::multiset<uint64_t> numbers;
    for (const store::ListedImage& image : script.images()) numbers.insert(image.sequence);
    return numbers;
  };
  const auto await_stored = [&](const std::multiset<uint64_t>& wanted) {
    await_true([&] { return stored() == wanted; }, "the right images");
  };
  {
    MpiJob job = script.start({"--resume", "--keep=2", "--exit-image=full"});
    script.reach("one");
    job.checkpoint();
    // A request to a rank is one to the script.
    job.checkpoint(descendant_named(job.pid(), "steps_counter"));
    stop_by_signal(job);
  }
  await_stored({2, 2, 2, 3, 3, 3});
  for (const store::ListedImage& image : script.images()) {
    if (image.sequence == 3 && image.manifest.rank == 1) std::filesystem::remove(image.path);
  }
  script.open("one");
  MpiJob job = script.start({"--resume", "--keep=2"});
  EXPECT_THAT(job.await_err("passing over bash-"), HasSubstr("000003.hkc"));
  script.reach("after");
  job.checkpoint();
  job.checkpoint();
  // The one that it was restarted from stays.
  await_stored({2, 2, 2, 4, 5});
  script.open("after");
  finish(job);
}

TEST(Steps, WhatCannotBeSavedIsRefusedByNameAndRunsOn) {
  const Script script(R"sh(
    $MPIRUN -n 1 --tag-output bash -c 'gate tagged; echo tagged' >>log </dev/null
    $MPIRUN -n 1 bash -c '$COUNTER wrapped 2; echo after' >>log </dev/null
    HKC_FAULT=save-memory:error $MPIRUN -n 1 bash -c 'gate unwritten' </dev/null
    { echo input; gate fed; } | $MPIRUN -n 1 bash -c 'read -r line; gate piped; echo $line' >>log)sh");
  MpiJob job = script.start({"--resume", "--patience=0"});
  for (const auto& [gate, reason] : {std::pair{"tagged", "as --tag-output asks"},
                                     {"wrapped", "a script around an MPI program"},
                                     // The script's own image is written, and must not stay.
                                     {"unwritten", "injected fault"},
                                     {"piped", "still passing standard input on"}}) {
    script.reach(gate);
    EXPECT_THAT(job.request(), testing::AllOf(HasSubstr("refused: the step [mpirun"), HasSubstr(reason)));
    script.open(gate);
  }
  script.open("fed");
  finish(job);
  EXPECT_THAT(script.files()["log"],
              testing::MatchesRegex(".*<stdout>: ?tagged\nwrapped 0 1\nwrapped 1 [0-9]+\nafter\ninput\n"));
  EXPECT_TRUE(script.images().empty());
}

TEST(Steps, ALauncherGetsTheScriptsSurroundingsAndSignalsOnThePresentAllocation) {
  const Script script(R"sh(
    gate first
    ulimit -S -n 333; umask 027; export PBS_OWN=script
    $MPIRUN -n 1 sh -c 'echo $PBS_JOBID $PBS_OWN $PBS_GONE $(ulimit -n) $(umask) ${PWD##*/}' >>log </dev/null
    $MPIRUN -n 1 bash -c 'trap "echo got TERM; exit" TERM; gate endless' >>log 2>/dev/null </dev/null &
    gate second
    kill $!; wait $! || echo failed >>log)sh");
  {
    MpiJob job = script.start({"--resume"}, {{"PBS_JOBID", "1"}, {"PBS_OWN", "old"}, {"PBS_GONE", "old"}});
    script.reach("first");
    stop_by_signal(job);
  }
  script.open("first");
  MpiJob job = script.start(
      {"--resume"}, {{"PBS_JOBID", "2"}, {"PBS_OWN", "new"}, {"OMPI_MCA_odls_base_sigkill_timeout", "1"}});
  script.reach("endless");
  script.open("second");
  EXPECT_THAT(finish(job).err, Not(HasSubstr("checkpoint saved")));
  EXPECT_THAT(script.files()["log"], testing::MatchesRegex("2 script 333 0027 out\n(got TERM\n)?failed\n"));
}

// TEST_KILLS raises the count, and TEST_SEED picks other moments and victims.
TEST(Steps, RandomKillsLeaveTheUndisturbedFiles) {
  const auto number = [](const char* name, int fallback) {
    return getenv(name) ? std::stoi(getenv(name)) : fallback;
  };
  const int kills = number("TEST_KILLS", 2);
  const std::string text = fmt::format(R"sh(
    unset GATES; export NAP=2000
    for round in $(seq {}); do
      $MPIRUN -n 1 sh -c 'for i in $(seq 15); do echo $i; sleep 0.03; done' >>serial </dev/null &
      $MPIRUN -n 2 $COUNTER ring$round 200 </dev/null | tee -a all | tail -n 1 >>log
      wait
      mv ring$round.0 kept$round && rm ring$round.1
    done)sh",
                                       kills);
  const Script script(text);
  MpiJob job = script.start({"--supervise", "--interval=200ms", "--backoff=0", "--retries=1000"});
  std::mt19937 random(number("TEST_SEED", 1));
  for (int done = 0; done < kills; ++done) {
    if (!attempt([&] { job.await_err("checkpoint saved"); })) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 300));
    const std::vector<pid_t> all = descendants_of(job.pid());
    const unsigned choice = random();
    for (size_t index = 0; index < all.size(); ++index) {
      if (choice % 3 == 0 || index == choice / 3 % all.size()) kill(all[index], SIGKILL);
    }
  }
  const Outcome outcome = finish(job);
  EXPECT_TRUE(script.files() == undisturbed(text, {})) << outcome.err;
}

}  // namespace
}  // namespace hkc::test
