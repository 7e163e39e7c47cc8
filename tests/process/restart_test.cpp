// hkc-restart as a command, and the machines that it restarts on.
#include <csignal>
#include <filesystem>

#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

using Restart = ProcessTest;

class RestartOn : public ProcessTest, public testing::WithParamInterface<const char*> {
 protected:
  Command again(const std::string& image) const { return restart({image}, GetParam()); }
};

TEST_P(RestartOn, PassesSignalsOnAndExitsAsTheAppDoes) {
  const std::string image = image_of(subject("reports_signals"));
  for (const auto& [number, status] :
       {std::pair{SIGTERM, 7}, {SIGALRM, 128 + SIGALRM}, {SIGKILL, 128 + SIGKILL}}) {
    Child app(again(image));
    app.write_input("\n");
    app.await_out("running");
    app.signal(SIGUSR2);
    app.await_out("got USR2");
    app.signal(number);
    // This waits for the end of the output too, which an app that lived on would hold open.
    EXPECT_EQ(app.wait().status, status);
  }
}

TEST_P(RestartOn, TwiceAtOnceWhileTheOriginalRuns) {
  Child original(preloaded(subject("thread_state")));
  original.await_out("ready");
  const std::string image = checkpoint(original);
  Child first(again(image));
  Child second(again(image));
  await_signals_held(first);
  await_signals_held(second);
  EXPECT_NE(checkpoint(first), checkpoint(second));
  for (Child* app : {&first, &second, &original}) finish(*app);
}

TEST_P(RestartOn, WaitsGoOn) { finish(again(image_of(subject("waits_across_a_restart")))); }

TEST_P(RestartOn, TheClockDoesNotGoBackOnAMachineBootedLater) {
  if (!machine_is_possible("booted_long_ago")) GTEST_SKIP() << "time namespaces are not allowed here";
  Child restarted(again(image_of(on_machine("booted_long_ago", subject("waits_across_a_restart")))));
  await_signals_held(restarted);
  const std::string second = checkpoint(restarted);
  finish(restarted);
  finish(again(second));
}

TEST_P(RestartOn, TenGenerationsStayTheSameSize) {
  std::string image = image_of(subject("kinds_of_memory"), {{"HKC_COMPRESS", "none"}});
  const uintmax_t first_size = std::filesystem::file_size(image);
  for (int generation = 0; generation < 10; ++generation) {
    Child app(again(image));
    await_signals_held(app);
    image = checkpoint(app);
  }
  EXPECT_LT(std::filesystem::file_size(image), first_size + (256 << 10));
  finish(again(image));
}

TEST_P(RestartOn, PythonWithThreads) {
  if (run({{"python3", "-c", "import threading"}}).status != 0) GTEST_SKIP() << "there is no python3";
  std::string python = run({{"python3", "-c", "import sys; print(sys.executable, end='')"}}).out;
  finish(again(image_of({python, source("tests/process/subject/threads.py")})));
}

TEST_P(RestartOn, NvidiasDriverLibraryStillAnswers) {
  const std::string driver = source(".deps/compat/cuda-compat/libcuda.so.1");
  if (!std::filesystem::exists(driver)) GTEST_SKIP() << "make test installs " << driver;
  const std::string image = image_of(subject("loaded_driver", driver));
  EXPECT_LT(std::filesystem::file_size(image), std::filesystem::file_size(driver) / 2);
  EXPECT_THAT(finish(again(image)).out, HasSubstr("answer 0 0"));
}

INSTANTIATE_TEST_SUITE_P(Machines, RestartOn, testing::Values("usual", "no_namespaces"),
                         [](const auto& info) { return std::string(info.param); });

TEST_F(Restart, GivesTheOriginalIdsBack) {
  if (!machine_is_possible("with_namespaces")) GTEST_SKIP() << "namespaces are not allowed here";
  EXPECT_EQ(finish(restart({image_of(subject("original_ids"))})).err, "");
}

TEST_F(Restart, WorksUnderNohup) {
  Command command = restart({image_of(subject("reports_signals"))});
  command.argv.insert(command.argv.begin(), "nohup");
  Child app(command);
  app.write_input("\n");
  app.await_out("running");
  app.signal(SIGHUP);
  app.signal(SIGTERM);
  EXPECT_EQ(app.wait().status, 7);
}

TEST_F(Restart, NeedsNoNamespaces) {
  const std::string image = image_of(subject("keeps_its_ids"));
  EXPECT_EQ(finish(restart({image}, "no_namespaces")).err, "");
  Command broken = restart({image});
  broken.env["HKC_FAULT"] = "restart-namespaces:error";
  EXPECT_EQ(finish(broken).err, "");
}

TEST_F(Restart, FailedStepsGiveAReason) {
  const std::string image = image_of(subject("nothing"));
  for (const std::string point : {"restart-memory", "restart-files"}) {
    Command command = restart({image});
    command.env["HKC_FAULT"] = point + ":error";
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(point));
  }
}

TEST_F(Restart, TakesAFoldersNewestImageThatVerifies) {
  image_of(subject("limits"));
  image_of(subject("reports_signals"));
  const std::string newest = image_of(subject("nothing"));
  EXPECT_THAT(run(restart({"--check", "hkc-images"})).out,
              HasSubstr(std::filesystem::path(newest).filename()));
  std::string bytes = read_file(newest).value();
  bytes[bytes.size() / 2] ^= 1;
  write_file(newest, bytes).value();
  Child app(restart({"hkc-images"}));
  EXPECT_THAT(app.await_err("passing over"), HasSubstr(std::filesystem::path(newest).filename()));
  app.write_input("\n");
  app.await_out("running");
}

TEST_F(Restart, ItsSettingsOverrideTheImages) {
  Command command = restart({image_of(subject("nothing"))});
  command.env = {{"HKC_DIR", "elsewhere"}, {"HKC_EXIT", "1"}};
  Child app(command);
  await_signals_held(app);
  EXPECT_THAT(checkpoint(app), HasSubstr(folder_ / "elsewhere/"));
  EXPECT_EQ(app.wait().status, 75);
  command.env = {{"HKC_KEEP", "many"}};
  EXPECT_EQ(run(command).status, 125);
}

TEST_F(Restart, ExplainsItsUsage) {
  EXPECT_THAT(run(restart({"--help"})).out, HasSubstr("--map OLD=NEW"));
  EXPECT_THAT(run(restart({"--version"})).out, HasSubstr("hkc-restart "));
  for (const Arguments& wrong :
       {Arguments{}, {"a", "b"}, {"--nope", "a"}, {"--map", "a", "b"}, {"--files=x", "a"}, {"a", "--map"}}) {
    const Outcome outcome = run(restart(wrong));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("--help"));
  }
  EXPECT_EQ(run(restart({"missing.hkc"})).status, 125);
  EXPECT_THAT(run(restart({"."})).err, HasSubstr("holds no image"));
}

}  // namespace
}  // namespace hkc::test
