#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/descriptors/system.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Regular = RoundTrip;

TEST_F(Regular, KeepsNumberFlagsOffsetAndCloseOnExec) {
  const int plain = open_new("a", "0123456789", O_RDONLY | O_NONBLOCK);
  const int synced = open_new("b", "", O_WRONLY | O_APPEND | O_SYNC | O_CLOEXEC);
  const int high = dup2(open_new("c", "xyz", O_RDWR), 300);
  close(synced + 1);
  take(plain, 4);
  const std::array flags{fcntl(plain, F_GETFL), fcntl(synced, F_GETFL), fcntl(high, F_GETFL)};
  const auto before = list_fds();
  round_trip();
  EXPECT_EQ(list_fds(), before);
  EXPECT_EQ(flags, (std::array{fcntl(plain, F_GETFL), fcntl(synced, F_GETFL), fcntl(high, F_GETFL)}));
  EXPECT_EQ(fcntl(plain, F_GETFD), 0);
  EXPECT_EQ(fcntl(synced, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(take(plain), "456789");
  EXPECT_EQ(take(high), "xyz");
}

TEST_F(Regular, CopiesShareAnOffsetAndSeparateOpensDoNot) {
  const int first = open_new("a", "abcdef", O_RDONLY);
  const int separate = open("a", O_RDONLY);
  const int copy = dup(first);
  EXPECT_TRUE(share_status_flags(first, copy));
  EXPECT_FALSE(share_status_flags(first, separate));
  EXPECT_EQ(fcntl(first, F_GETFL), fcntl(separate, F_GETFL));
  round_trip();
  EXPECT_EQ(take(first, 2), "ab");
  EXPECT_EQ(take(copy, 2), "cd");
  EXPECT_EQ(take(separate, 2), "ab");
}

TEST_F(Regular, ManyCopiesAreToldApartWithoutKcmp) {
  constexpr size_t kOpens = 5;
  std::vector<int> fds{open_new("a", "abcdef", O_RDONLY)};
  while (fds.size() < 37)
    fds.push_back(fds.size() < kOpens ? open("a", O_RDONLY) : dup(fds[fds.size() - kOpens]));
  const std::vector<Probe> probes = *probe_descriptors({});
  std::vector<const Probe*> alike;
  alike.reserve(fds.size());
  for (const int fd : fds) alike.push_back(&*std::ranges::find(probes, fd, &Probe::fd));
  const std::vector<size_t> labels = labels_by_flags(alike);
  for (size_t a = 0; a < fds.size(); ++a) {
    EXPECT_EQ(fcntl(fds[a], F_GETFL), alike[a]->flags);
    for (size_t b = 0; b < a; ++b) EXPECT_EQ(labels[a] == labels[b], a % kOpens == b % kOpens);
  }
}

TEST_F(Regular, AwkwardNames) {
  const int marked = open_new("a (deleted)", "one", O_RDWR);
  const int odd = open_new("caf\xc3\xa9 \n=", "two", O_RDONLY);
  round_trip();
  put(marked, "O");
  EXPECT_EQ(contents_of("a (deleted)"), "One");
  EXPECT_EQ(take(odd), "two");
}

TEST_F(Regular, DirectoriesAndPathDescriptors) {
  mkdir("sub", 0700);
  mkdir("gone", 0700);
  write_file("sub/a", "text").value();
  ASSERT_EQ(symlink("nowhere", "link"), 0);
  const int directory = open("sub", O_RDONLY | O_DIRECTORY);
  const int gone = open("gone", O_RDONLY);
  const int path = open("sub/a", O_PATH);
  const int link = open("link", O_PATH | O_NOFOLLOW);
  rmdir("gone");
  round_trip();
  EXPECT_EQ(take(openat(directory, "a", O_RDONLY)), "text");
  EXPECT_EQ(fcntl(path, F_GETFL), O_PATH);
  EXPECT_EQ(contents_of(path_of_fd(path)), "text");
  EXPECT_TRUE(read_link(path_of_fd(link)).ends_with("/link"));
  EXPECT_EQ(openat(gone, "new", O_WRONLY | O_CREAT, 0600), -1);
  EXPECT_EQ(errno, ENOENT);
}

TEST_F(Regular, MovedWorkingDirectory) {
  const int input = open_new("in", "data", O_RDONLY);
  const int output = open_new("out", "", O_WRONLY);
  const mode_t mask = umask(027);
  checkpoint();
  die();
  umask(mask);
  std::filesystem::rename(dir_ / "work", dir_ / "moved");
  ASSERT_EQ(chdir("/"), 0);
  EXPECT_TRUE(says(objection(), "working directory " + dir_ / "work"));
  EXPECT_TRUE(says(objection(), "--map OLD=NEW"));
  options_.maps.push_back(*parse_path_map(dir_ / "work/=" + dir_ / "moved"));
  restart();
  EXPECT_EQ(umask(mask), 027);
  EXPECT_EQ(std::filesystem::current_path(), dir_ / "moved");
  put(output, take(input));
  EXPECT_EQ(contents_of("out"), "data");
}

TEST(PathMaps, MatchWholeComponentsAndPreferTheLongest) {
  const std::array maps{*parse_path_map("/no-a/b=/no-y"), *parse_path_map("/no-a//=/no-x"),
                        *parse_path_map("/no-r/lr=0.1=/no-s/lr=0.2"), *parse_path_map("/no-root=/")};
  EXPECT_EQ(map_path(maps, "/no-a"), "/no-x");
  EXPECT_EQ(map_path(maps, "/no-a/bc"), "/no-x/bc");
  EXPECT_EQ(map_path(maps, "/no-a/b/c"), "/no-y/c");
  EXPECT_EQ(map_path(maps, "/no-ab"), "/no-ab");
  EXPECT_EQ(map_path(maps, "/no-r/lr=0.1/f"), "/no-s/lr=0.2/f");
  EXPECT_EQ(map_path(maps, "/no-root"), "/");
  EXPECT_EQ(map_path(maps, "/no-root/f"), "/f");
  for (const char* bad : {"", "/a", "=/a", "/a="}) EXPECT_FALSE(parse_path_map(bad)) << bad;
}

TEST_F(Regular, ChangedOrMissingInputIsReported) {
  const int input = open_new("in", "before", O_RDONLY);
  checkpoint();
  die();
  std::filesystem::rename("in", "away");
  EXPECT_TRUE(says(objection(), "can't find the input file " + dir_ / "work/in"));
  write_file("in", "before").value();
  EXPECT_EQ(objection(), "") << "a copy is as good";
  write_file("in", "BEFORE").value();
  EXPECT_TRUE(says(objection(), "/in has changed"));
  EXPECT_TRUE(says(objection(), "--map OLD=NEW"));
  options_.policy = FilePolicy::keep;
  restart();
  EXPECT_EQ(take(input), "BEFORE");
}

TEST_F(Regular, ANameServiceCacheMayChange) {
  write_file("passwd", "other contents").value();
  options_.maps.push_back({"/var/lib/sss/mc", dir_ / "work"});
  options_.maps.push_back({"/var/lib/other", dir_ / "work"});
  records_ = encode_records({.files = {{.path = "/var/lib/sss/mc/passwd"}}});
  EXPECT_EQ(objection(), "");
  records_ = encode_records({.files = {{.path = "/var/lib/other/passwd"}}});
  EXPECT_TRUE(says(objection(), "has changed"));
}

TEST_F(Regular, KernelFilesAndPlainDevices) {
  const int own = open("/proc/self/comm", O_RDONLY | O_CLOEXEC);
  const int copy = dup(own);
  const int version = open("/proc/version", O_RDONLY);
  const int zero = open("/dev/zero", O_RDONLY);
  const int full = open("/dev/full", O_WRONLY);
  take(own, 1);
  take(version, 6);
  round_trip();
  EXPECT_EQ(take(own, 4), "iles");
  EXPECT_EQ(take(copy), "_test\n");
  EXPECT_EQ(fcntl(own, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(take(version, 7), "version");
  EXPECT_EQ(take(zero, 2), std::string(2, '\0'));
  EXPECT_EQ(write(full, "x", 1), -1);
  EXPECT_EQ(errno, ENOSPC);
}

TEST_F(Regular, AnotherProcessesProcFileAndOtherDevicesAreRefused) {
  const int other = open(fmt::format("/proc/{}/stat", getppid()).c_str(), O_RDONLY);
  EXPECT_TRUE(says(refusal(), "belongs to a process outside the job"));
  close(other);
  ASSERT_GE(posix_openpt(O_RDWR | O_NOCTTY), 0);
  EXPECT_TRUE(says(refusal(), "ptmx, whose state hkc can't save"));
}

using Locks = RoundTrip;

bool lock_range(int fd, int command, short type, off_t start, off_t length) {
  struct flock range{type, SEEK_SET, start, length, 0};
  return fcntl(fd, command, &range) == 0;
}

bool others_can_lock(const char* path, short type, off_t start) {
  return true_in_another_process([=] { return lock_range(open(path, O_RDWR), F_SETLK, type, start, 1); });
}

TEST_F(Locks, SurviveTheCheckpointAndTheRestart) {
  // Write-only and not empty, so that the checkpoint has to open it a second time.
  const int posix = open_new("posix", "some bytes", O_WRONLY | O_CLOEXEC);
  ASSERT_TRUE(lock_range(posix, F_SETLK, F_WRLCK, 2, 3));
  ASSERT_TRUE(lock_range(open_new("ofd", "", O_RDONLY), F_OFD_SETLK, F_RDLCK, 10, 0));
  ASSERT_EQ(flock(open_new("flock", "", O_RDONLY), LOCK_EX), 0);
  const auto expect_locks = [] {
    EXPECT_TRUE(others_can_lock("posix", F_WRLCK, 1));
    EXPECT_FALSE(others_can_lock("posix", F_RDLCK, 4));
    EXPECT_TRUE(others_can_lock("posix", F_WRLCK, 5));
    EXPECT_TRUE(others_can_lock("ofd", F_RDLCK, 1000));
    EXPECT_FALSE(others_can_lock("ofd", F_WRLCK, 1000));
    EXPECT_FALSE(
        true_in_another_process([] { return flock(open("flock", O_RDONLY), LOCK_SH | LOCK_NB) == 0; }));
  };
  checkpoint();
  expect_locks();
  die();
  EXPECT_TRUE(others_can_lock("posix", F_WRLCK, 4));
  restart();
  expect_locks();
}

TEST_F(Locks, OneThatAnotherProcessNowHoldsStopsTheRestart) {
  ASSERT_TRUE(lock_range(open_new("a", "", O_RDONLY), F_SETLK, F_RDLCK, 0, 0));
  checkpoint();
  die();
  const Bystander holder([] { lock_range(open("a", O_RDWR), F_SETLK, F_WRLCK, 7, 1); });
  EXPECT_TRUE(says(objection(), "another process holds the lock"));
}

TEST_F(Locks, TheLaunchersLockIsPassedOn) {
  const int lock = open_new("lock", "", O_RDONLY);
  ASSERT_EQ(flock(lock, LOCK_EX), 0);
  note_inherited();
  checkpoint();
  die();
  ASSERT_EQ(open("lock", O_RDONLY), lock);
  ASSERT_EQ(flock(lock, LOCK_EX), 0);
  restart();
  EXPECT_NE(flock(open("lock", O_RDONLY), LOCK_EX | LOCK_NB), 0);
}

}  // namespace
}  // namespace hkc::host::files
