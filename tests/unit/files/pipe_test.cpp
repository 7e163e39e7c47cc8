#include <poll.h>
#include <sys/stat.h>

#include <cstdlib>

#include "src/host/stopped/descriptors/system.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Pipe = RoundTrip;

std::array<int, 2> new_pipe(int flags = 0) {
  std::array<int, 2> fds{};
  must(pipe2(fds.data(), flags), "make a pipe");
  return fds;
}

TEST_F(Pipe, KeepsContentsCapacityAndFlags) {
  const auto [out, in] = new_pipe();
  const int capacity = fcntl(in, F_SETPIPE_SZ, 256 << 10);
  fcntl(out, F_SETFL, O_NONBLOCK);
  const int reopened = open(path_of_fd(out).c_str(), O_RDONLY);
  std::string data(capacity, 'x');
  data.front() = 'a';
  data.back() = 'z';
  put(in, data);
  const std::array flags{fcntl(out, F_GETFL), fcntl(in, F_GETFL), fcntl(reopened, F_GETFL)};
  checkpoint();
  EXPECT_TRUE(take(out) == data) << "the checkpoint consumed nothing";
  die();
  restart();
  EXPECT_EQ(flags, (std::array{fcntl(out, F_GETFL), fcntl(in, F_GETFL), fcntl(reopened, F_GETFL)}));
  EXPECT_EQ(fcntl(in, F_GETPIPE_SZ), capacity);
  EXPECT_TRUE(take(reopened) == data);
  put(in, "next");
  close(in);
  EXPECT_EQ(take(out), "next");
  EXPECT_EQ(take(out), "") << "no stray writer is left";
}

TEST_F(Pipe, AClosedEndStaysClosed) {
  const auto [out, closed_in] = new_pipe();
  const auto [closed_out, in] = new_pipe();
  put(closed_in, "last");
  close(closed_in);
  close(closed_out);
  round_trip();
  EXPECT_EQ(take(out), "last");
  EXPECT_EQ(take(out), "");
  EXPECT_NE(poll_now(in), 0);
}

TEST_F(Pipe, AFifoKeepsItsNameAndContents) {
  mkfifo("fifo", 0600);
  const int fd = open("fifo", O_RDWR);
  put(fd, "queued ");
  checkpoint();
  die();
  unlink("fifo");
  restart();
  put(open("fifo", O_WRONLY), "by name");
  EXPECT_EQ(take(fd), "queued by name");
}

TEST_F(Pipe, AnEndOutsideTheProcessIsRefused) {
  const auto [out, in] = new_pipe();
  const Bystander writer([] {});
  close(in);
  EXPECT_TRUE(says(refusal(), fmt::format("descriptor {} is a pipe whose other end is outside", out)));
  note_inherited();
  EXPECT_TRUE(says(refusal(), fmt::format("start that with {}<&-", out)));
}

TEST_F(Pipe, AWriteEndFromTheLauncherFollowsTheRestartsOrHasNoReader) {
  const auto [out, in] = new_pipe();
  const Bystander launcher([] {});
  close(out);
  EXPECT_TRUE(says(refusal(), "other end is outside")) << "the app made this one itself";
  note_inherited();
  round_trip();
  EXPECT_EQ(poll_now(in), POLLERR);
  checkpoint();
  die();
  dup2(open_new("given", "", O_WRONLY), in);
  restart();
  put(in, "text");
  EXPECT_EQ(contents_of("given"), "text");
}

TEST_F(Pipe, MakesJobserverComesBackWithoutItsTokens) {
  const auto [out, in] = new_pipe(O_NONBLOCK);
  put(in, "++");
  setenv("MAKEFLAGS", fmt::format("-j3 --jobserver-auth={},{}", out, in).c_str(), 1);
  note_inherited();
  unsetenv("MAKEFLAGS");
  round_trip();
  put(in, "x");
  EXPECT_EQ(take(out), "x");
}

TEST_F(Pipe, UnreadPacketsAreRefused) {
  put(new_pipe(O_DIRECT)[1], "packet");
  EXPECT_TRUE(says(refusal(), "unread packets"));
}

}  // namespace
}  // namespace hkc::host::files
