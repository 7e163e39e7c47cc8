// An upgrade from the first release. Each test installs that release, saves something with it, installs this
// build in its place, and goes on. A restarted process still runs the old library, which is in its image, so
// the tests also take further checkpoints: the old library must work with the new programs.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "src/image/reader.h"
#include "src/store/folders.h"
#include "src/store/sets.h"
#include "tests/mpi/support/job.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class Upgrade : public testing::Test {
 protected:
  Upgrade() { install(built("release/build")); }

  void upgrade() { install(built("")); }
  std::string installed(const std::string& name) const { return prefix_ / ("bin/" + name); }
  Words hkc_run(const Words& flags, const Words& program) const {
    return Words{installed("hkc"), "run"} + flags + Words{"--"} + program;
  }
  Words restart(const std::string& target = "hkc-images") const { return {installed("hkc-restart"), target}; }

  // The driver is not part of the upgrade.
  Command command(const Words& argv, Environment env = {}) const {
    env.insert({{"LD_LIBRARY_PATH", built("release/build/lib/softgpu")}, {"HKC_CACHE", "off"}});
    return {argv, env, folder_.path()};
  }
  void start(const Words& argv, const Environment& env = {}) { app_.emplace(command(argv, env)); }
  long ask(const std::string& line) {
    app_->write_input(line + "\n");
    return std::stol(app_->await_out(line + ": ").substr(line.size() + 2));
  }
  Outcome finish() {
    app_->close_input();
    return app_->wait();
  }

  // Returns the image's path.
  std::string checkpoint(const Words& flags = {}) {
    const Outcome asked =
        run(command(Words{installed("hkc"), "checkpoint"} + flags + Words{std::to_string(app_->pid())}));
    if (asked.status != 0) fail(error("hkc checkpoint gave {}: {}", asked.status, asked.err));
    return asked.out.substr(0, asked.out.size() - 1);
  }
  // The numbers of the complete checkpoints in HKC_DIR, newest first.
  std::vector<uint64_t> sequences() const {
    std::vector<uint64_t> numbers;
    for (const store::ListedSet& set : store::list_sets(folder_ / "hkc-images").value()) {
      if (set.missing().empty()) numbers.push_back(set.checkpoint.sequence);
    }
    return numbers;
  }
  void lose_node(const std::string& node) const {
    ASSERT_GT(fs::remove_all(store::Folders::find(folder_ / "hkc-images", "", node).local), 0U);
  }

  const Words subject_{built("programs/control_subject")};
  const Words steps_{built("programs/jobs_steps")};
  TempDir prefix_;
  TempDir folder_;
  std::optional<Child> app_;

 private:
  void install(const fs::path& build) const {
    for (const char* part : {"bin", "lib", "libexec"}) {
      fs::remove_all(prefix_ / part);
      fs::copy(build / part, prefix_ / part, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    }
  }
};

class UpgradeWithDataPath : public Upgrade, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Both, UpgradeWithDataPath, testing::Values("driver", "direct"));

TEST_P(UpgradeWithDataPath, AKernelGoesOnFromTheMiddleTwice) {
  const Words sample{built("samples/monte_carlo"), "ctas=12", "threads=64", "paths=4000"};
  const Outcome undisturbed = run(command(sample, {{"SOFTGPU_STATS", "1"}}));
  constexpr std::string_view kCount = " instructions=";
  const uint64_t third =
      std::stoull(undisturbed.err.substr(undisturbed.err.rfind(kCount) + kCount.size())) / 3;
  const auto save_mid_kernel = [&] {
    app_->await_err("softgpu: held at");
    const std::string image = checkpoint({"--exit"});
    EXPECT_EQ(app_->wait().status, kExitCheckpointed);
    EXPECT_GT(image::Reader::open(image)->manifest().device.launches.at(0).in_flight, 0U);
    return image;
  };
  start(hkc_run({}, sample),
        {{"SOFTGPU_HOLD_AT", fmt::format("{0},+{0}", third)}, {"HKC_DATA_PATH", GetParam()}});
  const std::string first = save_mid_kernel();

  upgrade();
  // On the direct path the old library reads this file, which the new hkc wrote.
  ASSERT_EQ(run(command({installed("hkc"), "flatten", first, "-o", "flat.hkc"})).status, 0);
  start(restart("flat.hkc"));
  const Outcome last = run(command(restart(save_mid_kernel())));
  EXPECT_EQ(last.status, 0) << last.err;
  EXPECT_EQ(last.out, undisturbed.out);
}

TEST_F(Upgrade, AChainOfDeltasRestartsAndGrowsAgain) {
  start(hkc_run({"--incremental=2", "--keep=1"}, subject_));
  ask("fill");
  const auto save_three = [&] {
    for (int i = 0; i < 2; ++i) checkpoint(), ask("touch");
    const std::string last = checkpoint();
    EXPECT_GT(image::Reader::open(last)->totals().inherited, 0U);
    EXPECT_EQ(run(command({installed("hkc"), "verify", last})).status, 0);
    return ask("sum");
  };
  const long first_sum = save_three();
  finish();

  upgrade();
  start(restart());
  EXPECT_EQ(ask("sum"), first_sum);
  const long second_sum = save_three();
  finish();
  EXPECT_THAT(sequences(), ElementsAre(6, 5, 4, 3, 2, 1));
  start(restart());
  EXPECT_EQ(ask("sum"), second_sum);
}

TEST_F(Upgrade, OpenFilesComeBackAndOutputIsCutBack) {
  write_file(folder_ / "script", R"(
    exec 3<input 4>>output 5<>fifo 6<>unlinked
    rm unlinked; echo in-unlinked >&6; echo in-fifo >&5
    while read -r command; do
      read -r line <&3; echo "$line" >&4; echo "$command: $line"
    done
    read -r fifo <&5; read -r unlinked </dev/fd/6; echo "$fifo $unlinked")")
      .value();
  write_file(folder_ / "input", "1\n2\n3\n4\n").value();
  ASSERT_EQ(run(command({"mkfifo", "fifo"})).status, 0);
  start(hkc_run({}, {"bash", "script"}));
  ask("next");
  const std::string first = checkpoint();
  ask("next");
  finish();

  upgrade();
  start(restart());
  EXPECT_EQ(ask("next"), 2);
  EXPECT_EQ(read_file(first + ".tail-output").value(), "2\n");
  checkpoint();
  ask("next");
  finish();
  start(restart());
  EXPECT_EQ(ask("next"), 3);
  EXPECT_THAT(finish().out, EndsWith("in-fifo in-unlinked\n"));
  EXPECT_EQ(read_file(folder_ / "output").value(), "1\n2\n3\n");
}

TEST_F(Upgrade, TheFirstReleaseRefusesANewImageClearly) {
  upgrade();
  start(hkc_run({}, subject_));
  ask("count");
  const std::string image = checkpoint();
  finish();
  for (const std::string& target : {image, std::string("hkc-images")}) {
    const Outcome refused = run(command({built("release/build/bin/hkc-restart"), target}));
    EXPECT_EQ(refused.status, kExitFailure);
    EXPECT_THAT(refused.err, HasSubstr("later release"));
  }
  EXPECT_EQ(run(command({built("release/build/bin/hkc"), "verify", image})).status, 0);
}

TEST_F(Upgrade, AResumedJobKeepsItsJournalItsLevelsAndItsFlushes) {
  const Words job =
      hkc_run({"--resume", "--levels=local:1,shared:2", "--local-dir=local", "--keep=1"}, subject_);
  const auto live = [&](const std::string& node, long first_count, int checkpoints) {
    start(job, {{"HKC_NODE", node}});
    for (int i = 0; i < checkpoints; ++i) {
      EXPECT_EQ(ask("count"), first_count + i);
      if (store::ImageName::parse(checkpoint())->sequence % 2 == 0)
        app_->await_err("flushed to the shared level");
    }
    app_->signal(SIGKILL);
    return app_->wait().err;
  };
  live("a", 1, 3);

  upgrade();
  EXPECT_THAT(live("a", 4, 4), HasSubstr("000003.hkc: from node-local storage"));
  EXPECT_THAT(sequences(), ElementsAre(6));
  lose_node("a");
  start(job, {{"HKC_NODE", "b"}});
  EXPECT_EQ(ask("count"), 7);
  const Outcome last = finish();
  EXPECT_EQ(last.status, 0);
  EXPECT_THAT(last.err, HasSubstr("it was written on a"));
  // The journal says that the job has finished.
  start(job);
  EXPECT_EQ(ask("count"), 1);
}

// The first release made one name for a command, whatever its input.
TEST_F(Upgrade, AJobWithAnInputFileResumesUnderItsOldNameAndNoOtherInputDoes) {
  write_file(folder_ / "one", "1").value();
  write_file(folder_ / "two", "22").value();
  const auto resume = [&](const std::string& input) {
    return run(command(Words{"sh", "-c", R"(exec "$@" <"$0")", input} +
                       hkc_run({"--resume"}, steps_ + Words{"checkpoint", "read=9", "crash"})))
        .out;
  };
  EXPECT_EQ(resume("two"), "checkpoint: 0\nread=9: 2\n");

  upgrade();
  EXPECT_EQ(resume("one"), "checkpoint: 0\nread=9: 1\n");
  EXPECT_EQ(resume("two"), "checkpoint: 1\nread=9: 2\n");
  EXPECT_EQ(resume("one"), "checkpoint: 1\nread=9: 1\n");
}

TEST_F(Upgrade, ANamedJobResumesAfterAnExecAndIsCleanedOnceFinished) {
  write_file(folder_ / "job.sh", "exec " + steps_[0] + " checkpoint die-once=died").value();
  const Words job = hkc_run({"--resume", "--job=sim"}, {"sh", "job.sh"});
  run(command(job));

  upgrade();
  EXPECT_EQ(run(command(hkc_run({"--resume", "--job=sim"}, steps_ + Words{"step"}))).status, kExitFailure);
  EXPECT_THAT(run(command(job)).out, HasSubstr("checkpoint: 1"));
  EXPECT_EQ(run(command({installed("hkc"), "clean"})).status, 0);
  EXPECT_THAT(sequences(), ElementsAre());
}

TEST_F(Upgrade, AJobThatHadFinishedStartsAfresh) {
  start(hkc_run({"--resume"}, subject_));
  ask("count");
  checkpoint();
  ASSERT_EQ(finish().status, 0);

  upgrade();
  start(hkc_run({"--resume"}, subject_));
  EXPECT_EQ(ask("count"), 1);
}

TEST_F(Upgrade, BufferSnapshotsAreRecovered) {
  start(hkc_run({}, steps_));
  for (const char* line : {"cuda", "protect", "to=3", "snapshot"}) ASSERT_GE(ask(line), 0);
  const std::string maps = read_file(fmt::format("/proc/{}/maps", app_->pid())).value();
  EXPECT_THAT(maps, HasSubstr(prefix_ / "lib/libhkc.so"));
  EXPECT_THAT(maps, Not(HasSubstr(built("lib/libhkc.so"))));
  const long sum = ask("sum");
  finish();

  upgrade();
  start(hkc_run({}, steps_));
  ask("cuda");
  ask("protect");
  EXPECT_EQ(ask("recover"), 1);
  EXPECT_EQ(ask("sum"), sum);
}

// The ranks check every message that they get.
TEST_F(Upgrade, AnMpiSetIsRebuiltFromParityAndItsRanksWorkWithTheNewProxy) {
  const auto on = [](const std::string& nodes) {
    return mpirun(3) + Words{"bash", "-c", R"(HKC_NODE=${0:OMPI_COMM_WORLD_RANK:1} exec "$@")", nodes};
  };
  const auto save_and_exit = [&](const Words& argv) {
    MpiJob job(argv, folder_);
    job.await_err("ready");
    job.checkpoint();
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, kExitCheckpointed) << outcome.err;
    return outcome.err;
  };
  save_and_exit(on("abc") + hkc_run({"--exit", "--levels=parity", "--local-dir=local"},
                                    {built("programs/mpi_subject"), "random", "1"}));

  upgrade();
  lose_node("b");
  EXPECT_THAT(save_and_exit(on("adc") + restart()), HasSubstr("000001.hkc: rank 1 rebuilt from parity"));
  lose_node("c");
  MpiJob last(on("ade") + restart(), folder_);
  last.await_err("000002.hkc: rank 2 rebuilt from parity");
  last.await_err("ready");
  write_file(folder_ / "go", "").value();
  const Outcome outcome = last.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("done\n"));
}

}  // namespace
}  // namespace hkc::test
