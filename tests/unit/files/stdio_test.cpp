#include "src/host/stopped/descriptors/system.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Stdio = RoundTrip;

void redirect(int number, const std::string& path, int flags = O_WRONLY | O_CREAT) {
  dup2(open_file(path, flags).value().get(), number);
}

TEST_F(Stdio, StreamsAndTheirCopiesFollowTheRestarts) {
  redirect(1, "old");
  dup2(1, 2);
  note_inherited();
  const int copy = dup(1);
  checkpoint();
  die();
  unlink("old");
  redirect(1, "out");
  redirect(2, "err");
  restart();
  put(1, "a");
  put(copy, "b");
  put(2, "c");
  EXPECT_EQ(contents_of("out"), "ab");
  EXPECT_EQ(contents_of("err"), "c");

  checkpoint();
  die();
  redirect(1, "third");
  restart();
  put(copy, "d");
  EXPECT_EQ(contents_of("third"), "d") << "and again at the next restart";
}

TEST_F(Stdio, WhatTheAppRedirectedItselfStays) {
  redirect(1, "old");
  note_inherited();
  const int kept = dup(1);
  redirect(1, "log");
  put(1, "one ");
  checkpoint();
  put(1, "two ");
  die();
  redirect(1, "new");
  restart();
  put(1, "2");
  put(kept, "k");
  EXPECT_EQ(contents_of("log"), "one 2");
  EXPECT_EQ(contents_of("new"), "k");
}

TEST_F(Stdio, APipeWithinTheJobIsNoStreamThoughItWasInherited) {
  for (const bool leaked : {false, true}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
    dup2(ends[1], 1);
    close(ends[1]);
    note_inherited();
    // Another process of the job has the read end, unless the launcher only forgot to close it.
    const int reader = leaked ? ends[0] : fcntl(ends[0], F_DUPFD, 300);
    if (!leaked) close(ends[0]);
    put(1, "a");
    checkpoint();
    die();
    redirect(1, "new");
    restart();
    put(1, "b");
    EXPECT_EQ(take(reader), leaked ? "" : "ab");
    EXPECT_EQ(contents_of("new"), leaked ? "b" : "");
    die();
  }
}

TEST_F(Stdio, TheAppsOwnDevNullIsNotAStream) {
  redirect(1, "/dev/null");
  note_inherited();
  const int own = open("/dev/null", O_WRONLY);
  checkpoint();
  die();
  redirect(1, "out");
  restart();
  put(own, "unwanted");
  put(1, "wanted");
  EXPECT_EQ(contents_of("out"), "wanted");
}

TEST_F(Stdio, AClosedStreamStaysClosed) {
  close(0);
  checkpoint();
  die();
  ASSERT_EQ(open("/dev/null", O_RDONLY), 0);
  restart();
  EXPECT_EQ(fcntl(0, F_GETFD), -1);
}

TEST_F(Stdio, InputFromAFileGoesOnWhereItWas) {
  write_file("in", "abcdef").value();
  write_file("copy", "abcdef").value();
  write_file("other", "uvwxyz").value();
  redirect(0, "in", O_RDONLY);
  note_inherited();
  take(0, 2);
  checkpoint();
  for (const auto& [given, expected] :
       {std::pair{"/dev/null", "cdef"}, {"in", "cdef"}, {"copy", "cdef"}, {"other", "uvwxyz"}}) {
    die();
    redirect(0, given, O_RDONLY);
    restart();
    EXPECT_EQ(take(0), expected) << given;
  }
}

// Returns the write end.
int pipe_to_input(std::string_view text) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  dup2(Fd(ends[0]).get(), 0);
  put(ends[1], text);
  return ends[1];
}

TEST_F(Stdio, InputFromAFinishedPipeGoesOnWhereItWas) {
  close(pipe_to_input("abcdef"));
  note_inherited();
  take(0, 2);
  checkpoint();
  die();
  close(pipe_to_input("abcdef"));
  restart();
  EXPECT_EQ(take(0), "cdef");
  EXPECT_EQ(take(0), "");
}

TEST_F(Stdio, UnreadInputFromALivePipeNeedsTheOverride) {
  const int end = pipe_to_input("abcdef");
  const Bystander producer([] {});
  close(end);
  note_inherited();
  checkpoint();
  die();
  EXPECT_TRUE(says(objection(), "had not read all of its standard input"));
  EXPECT_EQ(objection().find("--files"), std::string::npos);
  options_.policy = FilePolicy::cut;
  EXPECT_EQ(objection(), "");
}

TEST_F(Stdio, AppendingToTheSameLogCutsItBackUnlessItIsShared) {
  redirect(1, "log");
  note_inherited();
  put(1, "one ");
  checkpoint();
  put(1, "two ");
  die();
  redirect(1, "log", O_WRONLY | O_APPEND);
  {
    const Bystander job_script([] {});
    restart();
    EXPECT_EQ(contents_of("log"), "one two ");
  }
  restart();
  put(1, "2");
  EXPECT_EQ(contents_of("log"), "one 2");
  EXPECT_EQ(contents_of(options_.image_path + ".tail-log"), "two ");
}

TEST_F(Stdio, TerminalsFollowTheRestartsStreams) {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_EQ(unlockpt(master), 0);
  const std::string terminal = ptsname(master);
  const Bystander emulator([] {});
  close(master);
  for (int fd = 0; fd <= 2; ++fd) redirect(fd, terminal, O_RDWR | O_NOCTTY);
  note_inherited();
  const int again = open(terminal.c_str(), O_WRONLY | O_NOCTTY);
  checkpoint();
  die();
  redirect(1, "out");
  restart();
  put(again, "text");
  EXPECT_EQ(contents_of("out"), "text");
}

}  // namespace
}  // namespace hkc::host::files
