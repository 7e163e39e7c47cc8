// System V objects, and descriptors, that the job has in common with what lies outside it.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <termios.h>

#include <csignal>

#include "tests/trees/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

class Objects : public JobTest {
 protected:
  key_t key() const { return ftok(folder_.path().c_str(), 1); }
  std::string refusal() const {
    const Outcome refused = hkc({"checkpoint", pid()});
    EXPECT_EQ(refused.status, 1);
    return refused.err;
  }
};

TEST_F(Objects, ThoseThatACrashedRunLeftGoBackOrAreRemoved) {
  start(shape("system_v"), {{"SHAPE_CRASHES", "1"}, {"HKC_LEAVE_ALONE", "spared"}});
  child_->await_out("ready");
  const std::string image = checkpoint();
  const int segment = shmget(key(), 0, 0);
  ASSERT_EQ(finish().status, 9);
  const Outcome checked = run({{built("bin/hkc-restart"), "--check", image}});
  EXPECT_THAT(checked.out, HasSubstr("it would put back the contents of the System V message queue"));
  EXPECT_THAT(checked.out, HasSubstr("it would remove the System V semaphore set"));
  write_file(folder_ / "spared", "").value();
  restart(image);
  EXPECT_EQ(shmget(key(), 0, 0), segment);
  EXPECT_THAT(finish().out, testing::EndsWith("right\n"));
}

TEST_F(Objects, AStrangersKeyStopsTheRestartAndKeepsItsValue) {
  start(shape("system_v"));
  child_->await_out("ready");
  const std::string image = checkpoint();
  ASSERT_EQ(finish().status, 0);
  const int set = semget(key(), 2, IPC_CREAT | IPC_EXCL | 0600);
  ASSERT_EQ(semctl(set, 0, SETVAL, 77), 0);
  const Outcome refused = run({{built("bin/hkc-restart"), image}});
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr(fmt::format("ipcrm -s {}", set)));
  EXPECT_EQ(semctl(set, 0, GETVAL), 77);
  semctl(set, 0, IPC_RMID);
}

TEST_F(Objects, OneThatWasMadeOutsideIsRefusedUntilItIsGone) {
  const int set = semget(key(), 1, IPC_CREAT | IPC_EXCL | 0600);
  start(shape("outsiders_semaphore"), {{"HKC_PATIENCE", "0"}});
  child_->await_out("ready");
  const std::string reason = fmt::format("semaphore set {} (key {:#x}) was made outside the job", set, key());
  EXPECT_THAT(hkc({"status", pid()}).out, HasSubstr(reason));
  EXPECT_THAT(refusal(), HasSubstr(reason));
  ASSERT_EQ(semctl(set, 0, IPC_RMID), 0);
  checkpoint();
}

TEST_F(Objects, ASegmentThatAnOutsiderHasAttachedIsRefused) {
  start(shape("system_v"), {{"HKC_PATIENCE", "0"}});
  child_->await_out("ready");
  const void* memory = shmat(shmget(key(), 0, 0), nullptr, SHM_RDONLY);
  EXPECT_THAT(refusal(), HasSubstr("a process outside the job is using the System V shared memory segment"));
  ASSERT_EQ(shmdt(memory), 0);
  checkpoint();
  EXPECT_THAT(finish().out, testing::EndsWith("right\n"));
}

TEST_F(Objects, WhatTheLauncherLeftOpenBlocksNoProcessOfTheJob) {
  const std::string launch =
      R"(exec "$0"/../bin/hkc run -- "$0"/tree_shapes channels 8</dev/ptmx 9</proc/$PPID/stat)";
  child_.emplace(Command{script(launch), {{"HKC_PATIENCE", "0"}}, folder_.path()});
  child_->await_out("ready");
  restart(checkpoint_and_exit());
  checkpoint();
  const Outcome outcome = finish();
  EXPECT_THAT(outcome.out, testing::EndsWith("right\n"));
  EXPECT_THAT(outcome.err,
              HasSubstr(fmt::format("descriptor 9 was /proc/{}/stat from the launcher", getpid())));
}

class Terminal {
 public:
  Terminal() : master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) { unlockpt(master_.get()); }

  // With it as the controlling terminal and as standard input.
  Command run(const std::string& line, const std::string& folder) const {
    return {{"setsid", "--wait", "bash", "-c", fmt::format("exec <{}; {}", ptsname(master_.get()), line),
             built("bin")},
            {},
            folder};
  }
  void type(std::string_view keys) const { write_all(master_.get(), keys).value(); }
  termios modes() const {
    termios modes{};
    tcgetattr(master_.get(), &modes);
    return modes;
  }

 private:
  Fd master_;
};

// It reads two keys, and then ends by a signal.
const std::string kRawJob = R"("$0"/hkc run -- sh -c 'stty -icanon -echo intr ^B; echo ready $$; )"
                            R"(for key in 1 2; do echo got $(head -c1); done; kill -KILL $$')";

TEST_F(Objects, ANewTerminalGetsTheJobsModesUntilTheJobIsKilled) {
  const Terminal first;
  Child job(first.run(kRawJob, folder_.path()));
  const std::string root = job.await_out("ready ").substr(6);
  ASSERT_EQ(hkc({"checkpoint", "--exit", std::to_string(std::stoi(root))}).status, 0);
  job.wait();

  const Terminal second;
  Child restarted(second.run(R"("$0"/hkc-restart hkc-images; echo ended; read -r)", folder_.path()));
  while ((second.modes().c_lflag & ICANON) != 0 && kill(restarted.pid(), 0) == 0) usleep(2000);
  second.type("a");
  restarted.await_out("got a");
  EXPECT_EQ(second.modes().c_lflag & ECHO, 0U);
  EXPECT_EQ(second.modes().c_cc[VINTR], 2);
  second.type("b");
  restarted.await_out("ended");
  EXPECT_EQ(second.modes().c_lflag & (ECHO | ICANON), tcflag_t{ECHO | ICANON});
  second.type("\n");
  restarted.wait();
}

}  // namespace
}  // namespace hkc::test
