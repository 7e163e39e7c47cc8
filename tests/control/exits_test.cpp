// Exits by checkpoint, in which the program's threads never run again.
#include <filesystem>

#include "src/base/file.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Exits : public SubjectTest {
 protected:
  // Returns what the program printed on stderr.
  std::string exit_by_checkpoint() {
    Child client(Command{{built("bin/hkc"), "checkpoint", "--exit", pid()}});
    const Outcome ended = child_->wait();
    EXPECT_EQ(ended.status, 75) << ended.err;
    const Outcome asked = client.wait();
    EXPECT_EQ(asked.status, 0) << asked.err;
    image_ = asked.out.substr(0, asked.out.find('\n'));
    return ended.err;
  }

  // Starts or resumes a job that keeps one image.
  void run_job(const std::string& home, const std::string& levels) {
    child_.emplace(Command{{built("bin/hkc"), "run", "--resume", "--job=j", "--keep=1", "--levels=" + levels,
                            "--dir=" + home + "/shared", "--local-dir=" + home + "/local", "--",
                            built("programs/control_subject")},
                           {{"GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}},
                           folder_.path()});
  }

  std::string image_;
};

// Any malloc after the threads have stopped is likely to wait for ever. Each job exits twice: its first image
// goes into the journal, and its third makes the second expire.
TEST_F(Exits, NeverWaitForMallocsLock) {
  const char* wanted = std::getenv("TEST_EXITS");
  const Words levels{"local:1", "shared", "local:1", "local:1,shared:4"};
  for (int job = 0; job < (wanted != nullptr ? std::stoi(wanted) : 24) / 2 && !HasFailure(); ++job) {
    SCOPED_TRACE(fmt::format("job {}", job));
    const std::string home = folder_ / std::to_string(job);
    run_job(home, levels[job % 4]);
    ASSERT_EQ(ask("allocate"), 0);
    ASSERT_EQ(ask("count"), 1);
    std::string printed = exit_by_checkpoint();
    EXPECT_THAT(printed, testing::StartsWith("hkc: checkpoint saved: " + image_ + " ("));
    EXPECT_THAT(read_file(home + "/shared/.j.journal").value(), HasSubstr("saved "));

    run_job(home, levels[job % 4]);
    ASSERT_EQ(ask("count"), 2);
    const std::string second = checkpoint();
    printed = exit_by_checkpoint();
    EXPECT_EQ(count_lines(printed, "warning"), 0U) << printed;
    EXPECT_TRUE(std::filesystem::exists(image_));
    // The last setting sends an exit's image straight to the other folder.
    EXPECT_EQ(std::filesystem::exists(second), job % 4 == 3);
    std::filesystem::remove_all(home);
  }
}

TEST_F(Exits, WithoutThePublisherTheImageIsSafeAndTheUserIsTold) {
  std::filesystem::create_directory(folder_ / "lib");
  std::filesystem::copy_file(built("lib/libhkc.so"), folder_ / "lib/libhkc.so");
  start({{"LD_PRELOAD", folder_ / "lib/libhkc.so"}, {"HKC_KEEP", "1"}});
  checkpoint();
  ask("count");
  EXPECT_THAT(exit_by_checkpoint(),
              testing::ContainsRegex("warning: the checkpoint is safe in .*/hkc-publish has failed"));
  EXPECT_THAT(images(), ElementsAre(1, 2));
  restart(image_);
  EXPECT_EQ(ask("count"), 2);
}

TEST_F(Exits, UseThePublisherOfTheInstallThatRestartedThem) {
  std::filesystem::create_directory(folder_ / "lib");
  std::filesystem::copy_file(built("lib/libhkc.so"), folder_ / "lib/libhkc.so");
  start({{"LD_PRELOAD", folder_ / "lib/libhkc.so"}, {"HKC_KEEP", "1"}});
  exit_by_checkpoint();
  restart(image_);
  ask("count");
  EXPECT_THAT(exit_by_checkpoint(), HasSubstr("checkpoint saved"));
}

TEST_F(Exits, FindThePublisherAfterTheProgramHasChangedItsDirectory) {
  std::filesystem::create_directory_symlink(built("lib"), folder_ / "linked");
  start({{"LD_PRELOAD", "linked/libhkc.so"}, {"HKC_KEEP", "1"}});
  ask("chdir");
  checkpoint();
  EXPECT_EQ(count_lines(exit_by_checkpoint(), "checkpoint saved"), 2U);
  EXPECT_THAT(images(), ElementsAre(2));
}

}  // namespace
}  // namespace hkc::test
