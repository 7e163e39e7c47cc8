// What the app sees of checkpoints while it runs, and what refuses them.
#include <csignal>
#include <filesystem>

#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

class Running : public ProcessTest {
 protected:
  // The case waits twice: with the obstacle, and without it.
  void expect_refusal(const std::string& name, const std::string& reason) {
    Child app(preloaded(subject(name)));
    app.await_out("ready");
    app.signal(SIGUSR1);
    EXPECT_THAT(app.await_err("checkpoint refused"), testing::ContainsRegex(reason));
    app.write_input("\n");
    app.await_out("ready");
    const std::string image = checkpoint(app);
    finish(app);
    finish(restart({image}));
  }
};

TEST_F(Running, WaitsNeitherEndEarlyNorStartAgain) {
  Child app(preloaded(subject("waits_under_checkpoints")));
  app.await_out("ready");
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  do {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    checkpoint(app);
    usleep(30000);
  } while (!std::filesystem::exists(folder_ / "finished"));
  finish(app);
}

TEST_F(Running, EveryImageOfBusyThreadsRestarts) {
  for (const char* name : {"busy_threads", "one_instant"}) {
    Child app(preloaded(subject(name), {{"HKC_KEEP", "0"}}));
    app.await_out("ready");
    std::vector<std::string> images(8);
    for (std::string& image : images) image = checkpoint(app);
    finish(app);
    for (const std::string& image : images) finish(restart({image}));
  }
}

TEST_F(Running, ExecDuringACheckpointIsHarmless) {
  Child app(preloaded(subject("execs_again_and_again", "40")));
  app.await_out("ready");
  for (int count = 0; count < 400; ++count) {
    app.signal(SIGUSR1);
    usleep(500);
  }
  finish(app);
}

TEST_F(Running, MakesNoCloneWhenMemoryIsShort) {
  const Environment fatal_clone = {{"HKC_FAULT", "clone-writer:kill"}};
  EXPECT_THROW(image_of(subject("nothing"), fatal_clone), Failure);
  if (!machine_is_possible("short_of_memory")) GTEST_SKIP() << "mount namespaces are not allowed here";
  finish(restart({image_of(on_machine("short_of_memory", subject("kinds_of_memory")), fatal_clone)}));
}

TEST_F(Running, AliasedAnonymousMemoryIsRefused) { expect_refusal("aliased_memory", "is also mapped at"); }

TEST_F(Running, APrivateMappingThatCouldNotFollowItsFileIsRefused) {
  expect_refusal("closed_file_under_a_private_mapping", "is mapped privately");
}

TEST_F(Running, AFailedStepLeavesTheAppUnharmed) {
  for (const std::string point : {"stop-threads", "list-memory", "save-memory"}) {
    Child app(preloaded(subject("thread_state"), {{"HKC_FAULT", point + ":error"}}));
    app.await_out("ready");
    app.signal(SIGUSR1);
    EXPECT_THAT(app.await_err("checkpoint refused"), HasSubstr(point));
    finish(app);
  }
}

bool is_stopped(const Child& app) {
  for (const auto& thread : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", app.pid()))) {
    const Result<std::string> status = read_file(thread.path() / "status");
    if (status && status->find("SigBlk:\tffff") == std::string::npos) return false;
  }
  return true;
}

bool has_ended(const Child& child) {
  return read_file(fmt::format("/proc/{}/status", child.pid()))->find("State:\tZ") != std::string::npos;
}

TEST_F(Running, ASignalDuringTheStopGoesToTheMainThread) {
  for (int round = 0; round < 3; ++round) {
    Child app(preloaded(subject("pauses_beside_sleepers"), {{"HKC_FAULT", "clone-writer:error"}}));
    app.await_out("ready");
    // To hkc's thread, so that the main one blocks signals only while it is stopped.
    Child request({{built("bin/hkc"), "checkpoint", std::to_string(app.pid())}});
    while (!is_stopped(app) && !has_ended(request)) usleep(100);
    app.signal(SIGALRM);
    EXPECT_EQ(request.wait().status, 0);
    finish(app);
  }
}

TEST_F(Running, AMappedFileThatChangesMeanwhileIsNotSavedLate) {
  Child app(preloaded(subject("rewritten_mapped_file")));
  app.await_out("ready");
  // The writer may be done before the file's time stamp has moved.
  std::string answer;
  for (int tries = 0; tries < 100 && answer.find("refused") == std::string::npos; ++tries) {
    app.signal(SIGUSR1);
    answer = app.await_err("hkc: checkpoint ");
  }
  EXPECT_THAT(answer, HasSubstr("rewritten changed while it was being saved"));
  finish(app);
}

TEST_F(Running, ARequestDuringExitChangesNothing) {
  for (int delay = 0; delay < 3000; delay += 150) {
    Child app(preloaded(subject("exits_at_once")));
    app.await_out("ready");
    app.write_input("\n");
    app.await_out("ok");
    usleep(delay);
    app.signal(SIGUSR1);
    EXPECT_EQ(app.wait().status, 0) << delay;
  }
  std::error_code none;
  for (const auto& file : std::filesystem::directory_iterator(folder_ / "hkc-images", none)) {
    if (file.path().extension() == ".alive" || file.path().extension() == ".history") continue;
    EXPECT_EQ(run(restart({file.path()})).status, 0) << file;
  }
}

}  // namespace
}  // namespace hkc::test
