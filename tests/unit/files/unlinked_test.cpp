#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using Unlinked = RoundTrip;
using Mapped = RoundTrip;

constexpr size_t kPage = 4096;

int new_memfd(size_t size) {
  const int fd = memfd_create("scratch", MFD_ALLOW_SEALING);
  must(ftruncate(fd, static_cast<off_t>(size)), "size a memfd");
  return fd;
}

TEST_F(Unlinked, KeepsContentsHolesModeAndSharing) {
  constexpr off_t kFar = off_t{1} << 32;
  const int writer = open_new("tmp", "start", O_WRONLY);
  const int reader = open("tmp", O_RDONLY);
  ASSERT_EQ(pwrite(writer, "far", 3, kFar), 3);
  fchmod(writer, 0440);
  unlink("tmp");
  take(reader, 1);
  checkpoint();
  EXPECT_LT(records_.size(), 8 << 20);
  EXPECT_EQ(lseek(reader, 0, SEEK_CUR), 1);
  die();
  restart();
  put(writer, "ST");
  EXPECT_EQ(take(reader, 4), "Tart");
  lseek(reader, kFar, SEEK_SET);
  EXPECT_EQ(take(reader), "far");
  struct stat status{};
  fstat(reader, &status);
  EXPECT_EQ(status.st_nlink, 0);
  EXPECT_EQ(status.st_mode & ACCESSPERMS, 0440);
}

TEST_F(Unlinked, ATmpfileCanStillBeLinkedAndThenHasThatName) {
  const int fd = open(".", O_TMPFILE | O_RDWR, 0600);
  if (fd < 0) GTEST_SKIP() << "this file system has no O_TMPFILE";
  put(fd, "a");
  round_trip();
  ASSERT_EQ(linkat(AT_FDCWD, path_of_fd(fd).c_str(), AT_FDCWD, "done", AT_SYMLINK_FOLLOW), 0);
  round_trip();
  put(fd, "b");
  EXPECT_EQ(contents_of("done"), "ab");
}

TEST_F(Unlinked, AMemfdKeepsItsNameAndSeals) {
  const int sealed = new_memfd(0);
  const int plain = memfd_create("plain", 0);
  put(sealed, "fixed");
  ASSERT_EQ(fcntl(sealed, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW), 0);
  const std::array seals{fcntl(sealed, F_GET_SEALS), fcntl(plain, F_GET_SEALS)};
  round_trip();
  EXPECT_EQ(seals, (std::array{fcntl(sealed, F_GET_SEALS), fcntl(plain, F_GET_SEALS)}));
  EXPECT_EQ(read_link(path_of_fd(sealed)), "/memfd:scratch (deleted)");
  EXPECT_EQ(contents_of(path_of_fd(sealed)), "fixed");
}

TEST_F(Mapped, ADescriptorAndItsMappingsStayOneObject) {
  const int fd = new_memfd(2 * kPage);
  char* whole = map(fd, 2 * kPage, true);
  const char* second = map(fd, kPage, false, kPage);
  whole[kPage] = 'a';
  round_trip();
  EXPECT_EQ(second[0], 'a');
  ASSERT_EQ(pwrite(fd, "b", 1, kPage), 1);
  EXPECT_EQ(whole[kPage], 'b');
  EXPECT_EQ(second[0], 'b');
}

TEST_F(Mapped, WithNoDescriptorAndPastTheEndOfTheFile) {
  const int fd = new_memfd(kPage);
  char* writable = map(fd, 3 * kPage, true);
  const char* view = map(fd, kPage, false);
  close(fd);
  std::strcpy(writable, "kept");
  round_trip();
  writable[0] = 'K';
  EXPECT_STREQ(view, "Kept");
}

TEST_F(Mapped, ASealAgainstFutureWritesSparesTheMapping) {
  const int fd = new_memfd(kPage);
  char* writable = map(fd, kPage, true);
  if (fcntl(fd, F_ADD_SEALS, kSealFutureWrite | F_SEAL_SEAL) != 0) GTEST_SKIP() << "needs Linux 5.1";
  round_trip();
  writable[0] = 'x';
  EXPECT_EQ(take(fd, 1), "x");
  EXPECT_EQ(write(fd, "y", 1), -1);
}

TEST_F(Mapped, ANamedFileGoesBackToTheCheckpoint) {
  const int fd = open_new("state", "one", O_RDWR);
  char* state = map(fd, kPage, true);
  close(fd);
  checkpoint();
  state[0] = 'O';
  die();
  restart();
  state[2] = 'E';
  EXPECT_EQ(contents_of("state"), "onE");
  EXPECT_EQ(contents_of(options_.image_path + ".tail-state"), "One");
}

TEST_F(Mapped, AReadOnlyOneIsAnInputUnlessItIsLibcs) {
  const auto map_and_close = [&](const char* name) {
    return map(Fd(open_new(name, "old", O_RDONLY)).get(), kPage, false);
  };
  const char* cache = map_and_close("gconv-modules.cache");
  map_and_close("table");
  checkpoint();
  die();
  write_file("gconv-modules.cache", "new").value();
  write_file("table", "new").value();
  EXPECT_TRUE(says(objection(), "/table has changed"));
  write_file("table", "old").value();
  restart();
  EXPECT_STREQ(cache, "old");
}

TEST_F(Mapped, NamedSharedMemoryAndSemaphoresAreMadeAgain) {
  const std::string name = fmt::format("/hkc-test-{}", name_of(dir_.path()));
  const int memory = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  put(memory, "shared");
  sem_t* semaphore = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, 3);
  ASSERT_NE(semaphore, SEM_FAILED);
  adopt_mapping(semaphore);
  checkpoint();
  die();
  shm_unlink(name.c_str());
  sem_unlink(name.c_str());
  restart();
  int value = 0;
  sem_getvalue(semaphore, &value);
  EXPECT_EQ(value, 3);
  put(memory, "!");
  EXPECT_EQ(contents_of("/dev/shm" + name), "shared!");
  EXPECT_EQ(shm_unlink(name.c_str()), 0);
  EXPECT_EQ(sem_unlink(name.c_str()), 0);
}

}  // namespace
}  // namespace hkc::host::files
