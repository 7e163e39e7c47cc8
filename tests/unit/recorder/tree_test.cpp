// Epochs that begin while the job has several processes.
#include <functional>

#include "src/history/format/log.h"
#include "src/sys/job_mark.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

// A child that lives through checkpoints, and takes its next step when it is told to.
class Member {
 public:
  explicit Member(const std::vector<std::function<void()>>& steps) {
    note_child();
    pid_ = fork();
    if (pid_ != 0) return;
    note_forked();
    for (const auto& step : steps) {
      raise(SIGSTOP);
      step();
    }
    raise(SIGSTOP);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() {
    int status = -1;
    do {
      kill(pid_, SIGCONT);
    } while (waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status));
    EXPECT_EQ(status, 0);
  }

  void step() const {
    await_stop(0);
    kill(pid_, SIGCONT);
    await_stop(WNOWAIT);
  }

 private:
  void await_stop(int flags) const {
    siginfo_t info{};
    EXPECT_EQ(waitid(P_PID, pid_, &info, WSTOPPED | flags), 0);
  }

  pid_t pid_ = 0;
};

class RecordedTree : public Recording {
 protected:
  RecordedTree() { sys::JobMark::begin_job(); }
  ~RecordedTree() override { sys::JobMark::leave_job(); }

  void join_checkpoint(uint64_t id) const {
    prepare_for_snapshot();
    EXPECT_EQ(begin_epoch(folder(), id).error, 0);
    finish_notes();
  }
  bool shows_a_child() const {
    const Fd lock = open_file(folder() + "/lock", O_RDONLY).value();
    struct flock users = {.l_type = F_WRLCK, .l_start = Log::kPresenceByte, .l_len = 1};
    return fcntl(lock.get(), F_OFD_GETLK, &users) == 0 && users.l_type != F_UNLCK;
  }
};

TEST_F(RecordedTree, AMemberMayMoveAnOffsetThatItHasSharedSinceBeforeTheCheckpoint) {
  const Fd file = hooked_open(make("data", "0123456789"), O_RDWR);
  const Member member({[&] { join_checkpoint(1); }, [&] { lseek(file.get(), 0, SEEK_SET); }});
  checkpoint();
  member.step();
  lseek(file.get(), 0, SEEK_END);
  for (int round = 0; round < 3; ++round) hooked_write(file, "+");
  member.step();
  hooked_write(file, "xx");
  EXPECT_EQ(contents_of(at("data")), "xx23456789+++");
  EXPECT_EQ(undone(at("data")), "0123456789");
}

TEST_F(RecordedTree, AMemberShowsThatItIsAliveAfterACheckpointAndAfterARestart) {
  if (!sys::JobMark::own()) GTEST_SKIP() << "a limit keeps jobs from being marked";
  {
    const Member member({[&] { join_checkpoint(1); }, [&] { join_checkpoint(2); },
                         [&] { EXPECT_EQ(resume_after_restart(folder()), 0); }});
    for (int step = 0; step < 3; ++step) {
      if (step < 2) checkpoint();
      member.step();
      EXPECT_TRUE(shows_a_child()) << step;
    }
  }
  EXPECT_FALSE(shows_a_child());
}

}  // namespace
}  // namespace hkc::history
