// `hkc suspend` and `hkc resume`.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "src/base/directory.h"
#include "src/base/settings/settings.h"
#include "src/sys/text.h"
#include "tests/suspend/requests.h"

namespace hkc::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

size_t count_of(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

struct Footprint {
  uint64_t resident_kib = 0;
  uint64_t mapped_kib = 0;
  size_t descriptors = 0;

  static Footprint of(pid_t pid) {
    const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value();
    return {sys::number_after(status, "\nVmRSS:"), sys::number_after(status, "\nVmSize:"),
            list_directory(fmt::format("/proc/{}/fd", pid))->size()};
  }
};

class OnEachPath : public testing::TestWithParam<const char*> {};

TEST_P(OnEachPath, CyclesAtRandomPointsGiveTheUndisturbedResultWithFlatMemory) {
  const uint64_t cycles = number_from_environment("TEST_CYCLES", 12);
  const Scenario scenario = Scenario::of_case("kernels", "dynamic_shared", 200 * cycles);
  std::mt19937_64 random(number_from_environment("TEST_SEED", 1));
  std::vector<double> moments(cycles);
  for (double& moment : moments) moment = std::uniform_real_distribution(0.0, 0.8 / cycles)(random);
  Trial trial(scenario, {{"HKC_DATA_PATH", GetParam()}}, moments);
  uint64_t in_flight = 0;
  Footprint early;
  Footprint late;
  for (uint64_t cycle = 0; cycle < cycles; ++cycle) {
    trial.reach_moment();
    must_ask({"suspend"}, trial.process());
    const std::string status = must_ask({"status"}, trial.process());
    ASSERT_THAT(status, ContainsRegex("state +suspended"));
    in_flight += testing::Value(status, ContainsRegex("[1-9][0-9]* in flight"));
    late = Footprint::of(trial.process().pid());
    if (cycle == cycles / 4) early = late;
    must_ask({"resume"}, trial.process());
  }
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  std::printf("%lu of %lu in flight; resident %lu to %lu KiB, mapped %lu to %lu KiB\n", in_flight, cycles,
              early.resident_kib, late.resident_kib, early.mapped_kib, late.mapped_kib);
  EXPECT_GT(in_flight, cycles / 2);
  EXPECT_LE(late.resident_kib, early.resident_kib + 1024);
  EXPECT_LE(late.mapped_kib, early.mapped_kib + 1024);
  EXPECT_LE(late.descriptors, early.descriptors + 1);  // The checkpoint thread may be looking for blockers.
}

TEST_P(OnEachPath, ASuspendedKernelCanBeCheckpointedAndRestartsRunning) {
  const Scenario scenario = Scenario::of_case("kernels", "dynamic_shared");
  Trial trial(scenario, {{"HKC_DATA_PATH", GetParam()}}, {0.4});
  trial.reach_moment();
  must_ask({"suspend", "--close-devices"}, trial.process());
  const Checkpoint first = trial.checkpoint();
  EXPECT_THAT(first.launches, testing::SizeIs(1));
  const Checkpoint second = trial.checkpoint();
  EXPECT_THAT(must_ask({"status"}, trial.process()), ContainsRegex("state +suspended"));
  must_ask({"resume"}, trial.process());
  EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  for (const Checkpoint& each : {first, second}) {
    trial.restart(each.image);
    EXPECT_TRUE(as_undisturbed(scenario, trial.finish()));
  }
}

INSTANTIATE_TEST_SUITE_P(Suspend, OnEachPath, testing::Values("driver", "direct"), name_of_parameter);

class Suspend : public testing::Test {
 protected:
  Holder& start(const Environment& env, const std::vector<std::string>& launcher = {}) {
    take("0");
    holder_.emplace(machine_ + Environment{{"SOFTGPU_RESTORED_DIR", marks_.path()}} + env,
                    TempDir::Place::memory, launcher);
    holder_->order("allocate 2 3000000");
    return *holder_;
  }

  // Two processes under a shell, which both get each command. The second starts with `assignments`.
  Holder& start_two(const std::string& assignments = "") {
    Holder& holder = start({}, {"bash", "-c", "tee >(" + assignments + R"( "$0" >second) | "$0"; wait)"});
    await_second("allocate: ok");
    return holder;
  }

  void await_second(const std::string& answer) {
    while (read_file(holder_->folder() / "second").value().find(answer) == std::string::npos) usleep(5000);
  }

  // Other processes have so much of each GPU.
  void take(const std::string& sizes, unsigned devices = 3) const {
    write_file(folder_ / "machine", fmt::format("SOFTGPU_DEVICES={}\nSOFTGPU_TAKEN={}\n", devices, sizes))
        .value();
  }

  std::string ask(const std::vector<std::string>& words) {
    return must_ask(words, holder_->process(), machine_);
  }
  Outcome try_to(const std::vector<std::string>& words) {
    return run(hkc_command(words, holder_->process(), machine_));
  }
  size_t restored_contexts() const { return list_directory(marks_.path())->size(); }
  size_t images() const {
    return std::ranges::count_if(list_directory(holder_->folder().path()).value(),
                                 [](const std::string& name) { return name.ends_with(".hkc"); });
  }

  TempDir folder_;
  TempDir marks_;
  const Environment machine_{{"SOFTGPU_MACHINE", folder_ / "machine"}};
  std::optional<Holder> holder_;
};

TEST_F(Suspend, GivesUpTheGpuAndCanBeAskedTwice) {
  Holder& holder = start({});
  EXPECT_THAT(try_to({"resume"}).err, HasSubstr("is not suspended"));
  const int devices = std::stoi(holder.ask("devices"));
  ask({"suspend"});
  ask({"suspend"});
  EXPECT_EQ(std::stoi(holder.ask("devices")), std::min(devices, 1));
  ask({"resume"});
  EXPECT_THAT(ask({"status"}), ContainsRegex("state +running"));
  EXPECT_EQ(holder.ask("check"), "ok");
  EXPECT_EQ(holder.ask("covers"), "0");
}

TEST_F(Suspend, EndsWithNoRestoredContext) {
  for (const bool saves : {true, false}) {
    Holder& holder = start({{"HKC_EXIT_SIGNAL", saves ? "TERM" : "none"}});
    holder.checkpoint();
    EXPECT_EQ(restored_contexts(), 1U);
    ask({"suspend"});
    holder.process().signal(SIGTERM);
    EXPECT_EQ(holder.await_end().status, saves ? kExitCheckpointed : 128 + SIGTERM);
    EXPECT_EQ(restored_contexts(), 0U);
    holder.restart(holder.folder().path());
    EXPECT_EQ(holder.ask("check"), "ok");
    ask({"checkpoint", "--exit"});
  }
}

TEST_F(Suspend, AProgramThatEndsMeanwhileWaitsForItsGpu) {
  Holder& holder = start({});
  ask({"suspend"});
  holder.process().close_input();
  EXPECT_THAT(ask({"status"}), ContainsRegex("state +suspended"));
  ask({"resume"});
  EXPECT_EQ(holder.finish().status, 0);
}

TEST_F(Suspend, WaitsForRoomAndSaysWhy) {
  Holder& holder = start({});
  ask({"suspend"});
  take("16G,16G,16G");
  const Outcome refused = try_to({"resume", "--wait", "0"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("of free memory on GPU 0, which has 0"));
  EXPECT_EQ(try_to({"resume", "--wait", "soon"}).status, 2);
  Child waiting(hkc_command({"resume"}, holder.process(), machine_));
  waiting.await_err("waiting for room");
  holder.checkpoint();
  take("16G,8G,16G");
  EXPECT_EQ(waiting.wait().status, 0);
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_F(Suspend, ResumeAndRestartTakeAnIdleGpu) {
  Holder& holder = start({});
  const std::string second = holder.ask("uuid 1");
  const std::string third = holder.ask("uuid 2");
  const std::string image = holder.checkpoint();
  ask({"suspend"});
  take("4G,4G,0");
  ask({"resume"});
  EXPECT_EQ(holder.ask("uuid 0"), third);
  EXPECT_EQ(holder.ask("check"), "ok");
  take("4G,0,4G");
  holder.restart(image);
  EXPECT_EQ(holder.ask("uuid 0"), second);
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_F(Suspend, TakesAGpuThatTheJobDoesNotSeeOnlyIfToldTo) {
  Holder& holder = start({});
  ask({"suspend"});
  take("16G,16G,16G,0", 4);
  EXPECT_EQ(try_to({"resume", "--wait", "0"}).status, 1);
  ask({"resume", "--any-gpu"});
  EXPECT_EQ(holder.ask("check"), "ok");
}

// The command sees a GPU with room, as if another process took it just afterwards.
TEST_F(Suspend, StaysSuspendedIfTheMemoryHasGoneMeanwhile) {
  Holder& holder = start({});
  ask({"suspend"});
  take("16380M");
  const Outcome refused = run(hkc_command({"resume"}, holder.process(), {{"SOFTGPU_DEVICES", "3"}}));
  EXPECT_THAT(refused.err, HasSubstr("can't get device memory"));
  EXPECT_EQ(restored_contexts(), 0U);
  ask({"resume"});
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_F(Suspend, OnlyAResumeOnASharedGpuSavesTheJobFirst) {
  for (const std::string exits : {"1", "0"}) {
    Holder& holder = start({{"HKC_EXIT", exits}});
    ask({"suspend"});
    ask({"resume"});
    ask({"suspend"});
    take("4G,4G,4G");
    ask({"resume", "--no-image"});
    EXPECT_EQ(images(), 0U);
    ask({"suspend"});
    ask({"resume"});
    EXPECT_EQ(images(), exits == "1" ? 0U : 1U);
    EXPECT_EQ(holder.ask("check"), "ok");
  }
}

// The command sees room on a shared GPU, and the driver finds none.
TEST_F(Suspend, AJobThatTheDriverGivesUpInAResumeGoesOnFromItsImage) {
  Holder& holder = start({{"HKC_DATA_PATH", "driver"}});
  ask({"suspend"});
  take("16G,16G,16G");
  const Environment seen{{"SOFTGPU_DEVICES", "3"}, {"SOFTGPU_TAKEN", "4G,4G,4G"}};
  EXPECT_THAT(run(hkc_command({"resume"}, holder.process(), seen)).err, HasSubstr("the program ends"));
  EXPECT_EQ(holder.await_end().status, kExitFailure);
  take("0");
  holder.restart(holder.folder().path());
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_F(Suspend, AnImageAfterAFailedResumeReplacesNoOther) {
  Holder& holder = start({{"HKC_KEEP", "1"}, {"SOFTGPU_FAIL", "cuCheckpointProcessRestore:1"}});
  ask({"suspend"});
  holder.checkpoint();
  EXPECT_EQ(try_to({"resume"}).status, 1);
  holder.checkpoint();
  EXPECT_EQ(images(), 2U);
  ask({"resume"});
  holder.checkpoint();
  EXPECT_EQ(images(), 1U);
}

TEST_F(Suspend, AnExecWaitsForTheResume) {
  Child job({{built("bin/hkc"), "run", "--", "sh", "-c", "echo up; read go; echo leaving; exec echo done"},
             {},
             folder_.path()});
  job.await_out("up");
  must_ask({"suspend"}, job);
  job.write_input("go\n");
  job.await_out("leaving");
  must_ask({"checkpoint"}, job);
  EXPECT_THAT(must_ask({"status"}, job), ContainsRegex("state +suspended"));
  must_ask({"resume"}, job);
  EXPECT_THAT(job.wait().out, HasSubstr("done"));
  EXPECT_EQ(run({{built("bin/hkc-restart"), "hkc-images"}, {}, folder_.path()}).out, "done\n");
}

TEST_F(Suspend, WhatTheDriverDeclinesLeavesTheJobAsItWas) {
  Holder& holder = start({{"SOFTGPU_FAIL", "cuCheckpointProcessCheckpoint:1,cuCheckpointProcessRestore:1"}});
  EXPECT_THAT(try_to({"suspend"}).err, HasSubstr("not suspended: the driver can't save"));
  EXPECT_EQ(holder.ask("check"), "ok");
  ask({"suspend"});
  EXPECT_THAT(try_to({"resume"}).err, HasSubstr("not resumed: the driver can't give the GPU back"));
  ask({"resume"});
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_F(Suspend, AJobOfSeveralProcessesIsSuspendedSavedAndResumedAsOne) {
  Holder& holder = start_two();
  ask({"suspend"});
  EXPECT_EQ(count_of(ask({"status"}), "suspended for"), 3U);
  const std::string image = holder.checkpoint();
  EXPECT_EQ(restored_contexts(), 0U);
  ask({"resume"});
  EXPECT_EQ(restored_contexts(), 2U);
  EXPECT_EQ(holder.ask("check"), "ok");
  await_second("check: ok");
  holder.restart(image);
  EXPECT_EQ(holder.ask("check"), "ok");
  await_second("check: ok");
  EXPECT_THAT(ask({"status"}), Not(HasSubstr("suspended for")));
}

TEST_F(Suspend, IfOneProcessRefusesAllRunOn) {
  Holder& holder = start_two("SOFTGPU_FAIL=cuCheckpointProcessLock:1");
  EXPECT_THAT(try_to({"suspend"}).err,
              ContainsRegex("process [0-9]+ .direct_subject.: the driver can't lock"));
  EXPECT_THAT(ask({"status"}), Not(HasSubstr("suspended for")));
  EXPECT_EQ(holder.ask("check"), "ok");
  await_second("check: ok");
}

TEST_F(Suspend, AHoldThatComesMeanwhileBlocksNoCheckpointAndSnapshotsAreRefused) {
  Child app({{built("bin/hkc"), "run", "--softgpu", "--", built("programs/jobs_steps")},
             {{"HKC_CACHE", "off"}, {"HKC_TIMEOUT", "20s"}},
             folder_.path()});
  app.write_input("cuda\n");
  app.await_out("cuda: ");
  must_ask({"suspend"}, app);
  app.write_input("hold\nsum\nrelease\nprotect\n");
  must_ask({"checkpoint"}, app);
  must_ask({"resume"}, app);
  app.await_out("protect: ");
  must_ask({"suspend"}, app);
  EXPECT_THAT(run(hkc_command({"checkpoint"}, app)).err, HasSubstr("resume it first"));
}

TEST_F(Suspend, AProcessThatStartsMeanwhileGetsNoGpu) {
  Child job({{built("bin/hkc"), "run", "--softgpu", "--", "sh", "-c", R"(echo up; read go; "$0" >answers; :)",
              built("programs/direct_subject")},
             {},
             folder_.path()});
  job.await_out("up");
  must_ask({"suspend"}, job);
  job.write_input("go\nsync\n");
  while (must_ask({"status"}, job).find("processes") == std::string::npos) usleep(5000);
  must_ask({"checkpoint"}, job);
  EXPECT_EQ(std::filesystem::file_size(folder_ / "answers"), 0U);
  must_ask({"resume"}, job);
  job.close_input();
  EXPECT_EQ(job.wait().status, 0);
  EXPECT_EQ(read_file(folder_ / "answers").value(), "sync: ok\n");
}

}  // namespace
}  // namespace hkc::test
