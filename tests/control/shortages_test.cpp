// Nothing is lost, and nothing left behind, when a driver call fails, a resource runs out or a restart is
// killed.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "src/image/reader.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

namespace fs = std::filesystem;
using testing::AnyOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// `make shortages` tries every step of each sweep.
unsigned stride(unsigned usual) { return getenv("TEST_EVERY_STEP") != nullptr ? 1 : usual; }

std::string failed_call(const std::string& printed) {
  const std::string mark = "softgpu: failing ";
  const size_t at = printed.find(mark);
  return at == std::string::npos
             ? ""
             : printed.substr(at + mark.size(), printed.find('\n', at) - at - mark.size());
}

class Shortages : public SubjectTest {
 protected:
  // So that a helper that outlives its parent becomes this process's child.
  Shortages() { prctl(PR_SET_CHILD_SUBREAPER, 1); }
  ~Shortages() override { prctl(PR_SET_CHILD_SUBREAPER, 0); }

  // Every child must have been waited for.
  void expect_nothing_left() {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG | __WALL)) >= 0;) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "a helper process is still there";
      if (ended == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    std::error_code no_folder;
    for (const auto& entry : fs::directory_iterator(folder_ / "hkc-images", no_folder))
      EXPECT_THAT(entry.path().extension().string(), AnyOf(".hkc", ".journal", ".alive", ".history"))
          << entry.path();
  }

  void limit(decltype(RLIMIT_AS) resource, rlim_t value) {
    rlimit now{};
    ASSERT_EQ(prlimit(child_->pid(), resource, nullptr, &now), 0);
    now.rlim_cur = std::min(value, now.rlim_max);
    ASSERT_EQ(prlimit(child_->pid(), resource, &now, nullptr), 0);
  }

  // Raises a limit from `value` until a checkpoint succeeds, and restarts that image.
  void checkpoint_under(decltype(RLIMIT_AS) resource, rlim_t value, rlim_t step) {
    long count = ask("count");
    unsigned refusals = 0;
    for (;; value += step, ++refusals) {
      SCOPED_TRACE(value);
      ASSERT_LT(refusals, 2000U);
      limit(resource, value);
      child_->signal(SIGUSR1);
      const std::string line = child_->await_err("hkc: checkpoint ");
      limit(resource, RLIM_INFINITY);
      if (line.starts_with("hkc: checkpoint saved")) break;
      EXPECT_THAT(line, Not(HasSubstr("std::")));
      ASSERT_EQ(ask("count"), ++count);
    }
    EXPECT_GT(refusals, 0U);
    EXPECT_EQ(finish().status, 0);
    expect_nothing_left();
    restart(folder_ / "hkc-images");
    EXPECT_EQ(ask("count"), count + 1);
  }

  // Raises a limit of the shell's `ulimit` from `value` until the image restarts.
  void restart_under(const std::string& flag, unsigned value, unsigned step) {
    start();
    ask("fill");
    ASSERT_EQ(ask("cuda"), 0);
    const std::string sum = fmt::format("sum: {}\n", ask("sum"));
    const std::string image = checkpoint();
    finish();
    unsigned refusals = 0;
    for (;; value += step, ++refusals) {
      SCOPED_TRACE(value);
      ASSERT_LT(refusals, 2000U);
      const Outcome outcome = run({{"sh", "-c", R"(echo sum | (ulimit $0 $1 && exec "$2" "$3"))", flag,
                                    std::to_string(value), built("bin/hkc-restart"), image}});
      expect_nothing_left();
      if (outcome.status == 0) {
        EXPECT_EQ(outcome.out, sum);
        break;
      }
      EXPECT_EQ(outcome.status, 125) << outcome.err;
      EXPECT_THAT(outcome.err, HasSubstr("hkc: "));
      EXPECT_THAT(outcome.err, Not(HasSubstr("std::")));
    }
    EXPECT_GT(refusals, 0U);
  }

  // hkc may have stopped it already.
  void tell_probe(const std::string& line) {
    const sighandler_t usual = signal(SIGPIPE, SIG_IGN);
    static_cast<void>(attempt([&] { child_->write_input(line + "\n"); }));
    signal(SIGPIPE, usual);
  }

  // Returns the name of the call that failed, or nothing if there were too few.
  std::string run_with_failing_call(const std::string& which, const std::string& data_path) {
    const bool held = which.starts_with('+');
    fs::remove_all(folder_ / "hkc-images");
    child_.emplace(Command{{built("bin/hkc"), "run", "--softgpu", "--cache=off", "--timeout=20",
                            "--data-path", data_path, built("libexec/hkc/hkc-probe")},
                           {{"SOFTGPU_FAIL", which}, {"SOFTGPU_HOLD_AT", held ? "3000000" : ""}},
                           folder_.path()});
    tell_probe("launch tier_t 1 0");
    const Result<std::string> answer = attempt([&] { return child_->await_out("probe: "); });
    if (!answer) {
      EXPECT_THAT(answer.error().what,
                  testing::AllOf(HasSubstr("status 125"), HasSubstr("stopping the program")));
      return failed_call(answer.error().what);
    }
    Outcome asked{1};
    if (answer->starts_with("probe: ok")) {
      if (held) child_->await_err("held at");
      asked = hkc({"checkpoint", pid()});
      tell_probe("finish");
    }
    const Outcome outcome = finish();
    SCOPED_TRACE(outcome.out + outcome.err);
    EXPECT_THAT(outcome.out, Not(HasSubstr("wrong result")));
    // The program runs on, or it is told of the error, or hkc stops it and says why.
    EXPECT_THAT(outcome.status, AnyOf(0, 75, 125));
    if (outcome.status != 0) {
      EXPECT_THAT(outcome.err,
                  AnyOf(HasSubstr("will not run the program again"), HasSubstr("stopping the program")));
    }
    if (asked.status == 0) {
      child_.emplace(Command{{built("bin/hkc-restart"), folder_ / "hkc-images"}});
      tell_probe("finish");
      const Outcome restarted = finish();
      // A call that had yet to fail at the checkpoint fails now.
      const bool failed_again = !failed_call(restarted.err).empty();
      EXPECT_THAT(restarted.out, Not(HasSubstr("wrong result")));
      EXPECT_THAT(restarted.status, AnyOf(0, 125)) << restarted.err;
      if (!failed_again && outcome.out.find("probe: failed") == std::string::npos) {
        EXPECT_THAT(restarted.out, StartsWith("probe: ok")) << restarted.err;
      }
    }
    expect_nothing_left();
    return failed_call(outcome.err);
  }

  // With '*' from the program's first call on; with '+' from the freeze of a kernel that is held in flight.
  void fail_each_call(char from, const std::string& data_path) {
    std::string failed;
    unsigned nth = 1;
    for (;; nth += stride(from == '*' ? 29 : 13)) {
      const std::string which = fmt::format("{}:{}", from, nth);
      SCOPED_TRACE("SOFTGPU_FAIL=" + which);
      const std::string call = run_with_failing_call(which, data_path);
      if (call.empty()) break;
      failed += call + " ";
    }
    EXPECT_GT(nth, 30U);
    RecordProperty("failed", failed);
  }
};

TEST_F(Shortages, EachCallOfARunMayFail) { fail_each_call('*', "driver"); }
TEST_F(Shortages, EachCallOfADirectRunMayFail) { fail_each_call('*', "direct"); }
TEST_F(Shortages, EachCallOfACheckpointMayFail) { fail_each_call('+', "driver"); }
TEST_F(Shortages, EachCallOfADirectCheckpointMayFail) { fail_each_call('+', "direct"); }

TEST_F(Shortages, ACheckpointWithLittleMemory) {
  start();
  ask("fill");
  const rlim_t mapped = std::stoul(read_file("/proc/" + pid() + "/statm").value()) * 4096;
  checkpoint_under(RLIMIT_AS, mapped, stride(16) << 18);
}

TEST_F(Shortages, ACheckpointWithFewDescriptors) {
  start();
  ASSERT_EQ(ask("cuda"), 0);
  checkpoint_under(RLIMIT_NOFILE, 3, 1);
}

TEST_F(Shortages, ARestartWithLittleMemory) { restart_under("-v", 12 << 10, stride(16) << 10); }

TEST_F(Shortages, ARestartWithFewDescriptors) { restart_under("-n", 4, 1); }

TEST_F(Shortages, AReadOnlyFolderIsRefusedAndStillRestarts) {
  // On a thread, whose loss of root's right to write anywhere passes only to the processes that it starts.
  std::thread([&] {
    if (geteuid() == 0 && prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) != 0)
      GTEST_SKIP() << "root writes anywhere";
    const Status done = attempt([&] {
      start();
      const std::string image = checkpoint();
      fs::permissions(folder_ / "hkc-images", fs::perms(0500));
      EXPECT_THAT(hkc({"checkpoint", "--exit", pid()}).err, HasSubstr("make that folder writable"));
      EXPECT_EQ(ask("count"), 1);
      restart(image);
      EXPECT_EQ(ask("count"), 1);
      fs::permissions(folder_ / "hkc-images", fs::perms(0700));
      EXPECT_EQ(hkc({"checkpoint", pid()}).status, 0);
      EXPECT_EQ(finish().status, 0);
    });
    EXPECT_TRUE(done) << done.error().message();
  }).join();
  expect_nothing_left();
}

TEST_F(Shortages, AKilledRestartCanBeTriedAgain) {
  start();
  ASSERT_EQ(ask("cuda"), 0);
  ask("count");
  const std::string image = checkpoint();
  finish();
  for (const std::string point :
       {"restart-namespaces", "restart-memory", "restart-files", "restart.resume"}) {
    SCOPED_TRACE(point);
    const Outcome outcome =
        run({{built("bin/hkc-restart"), image}, {{"HKC_FAULT", point + ":kill"}, {"HKC_LOG", "debug"}}});
    // Where namespaces are forbidden, the first point is never reached.
    if (point != "restart-namespaces" || outcome.err.find("no namespaces") == std::string::npos) {
      EXPECT_THAT(outcome.status, AnyOf(125, 128 + SIGKILL)) << outcome.err;
    }
    expect_nothing_left();
  }
  for (unsigned microseconds = 0; microseconds < 30'000; microseconds += 100 * stride(25)) {
    Child restarter({{built("bin/hkc-restart"), image}});
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    restarter.signal(SIGKILL);
    EXPECT_EQ(restarter.wait().status, 128 + SIGKILL);
    expect_nothing_left();
  }
  restart(image);
  EXPECT_EQ(ask("count"), 2);
}

TEST_F(Shortages, TailsGoWithTheirImageAndLocksWithTheirRun) {
  const auto others = [&] {
    Words names;
    for (const auto& entry : fs::directory_iterator(folder_ / "hkc-images")) {
      const std::string extension = entry.path().extension();
      if (extension != ".hkc" && extension != ".journal" && extension != ".history")
        names.push_back(extension);
    }
    std::ranges::sort(names);
    return names;
  };
  const Words with_output{"sh", "-c", R"(exec "$0" 5>>output)"};
  start({{"HKC_KEEP", "1"}}, with_output);
  const std::string first = checkpoint();
  finish();
  write_file(folder_ / "output", "written later").value();
  restart(first);
  const std::string second = checkpoint();
  finish();
  // An image without a history leaves what a restart cuts off in such a file.
  write_file(first + ".tail-output", "cut off").value();
  EXPECT_THAT(others(), ElementsAre(".alive", ".tail-output"));
  restart(second);
  const std::string third = checkpoint();
  EXPECT_THAT(others(), ElementsAre(".alive"));

  // A run's lock stays for as long as the run lives or has an image.
  const std::string own_files = folder_ / ("hkc-images/." + image::Reader::open(third)->manifest().run);
  const auto lock_outlasts_another_run = [&] {
    Child other({{built("bin/hkc"), "run", built("programs/control_subject")}, {}, folder_.path()});
    EXPECT_EQ(hkc({"checkpoint", "--exit", std::to_string(other.pid())}).status, 0);
    return fs::exists(own_files + ".alive");
  };
  fs::remove(second);
  fs::rename(third, folder_ / "aside");
  EXPECT_TRUE(lock_outlasts_another_run());
  finish();
  fs::rename(folder_ / "aside", third);
  EXPECT_TRUE(lock_outlasts_another_run());
  EXPECT_TRUE(fs::exists(own_files + ".history"));
  fs::remove(third);
  EXPECT_FALSE(lock_outlasts_another_run());
  EXPECT_FALSE(fs::exists(own_files + ".history"));
}

}  // namespace
}  // namespace hkc::test
