// What the writer finds out about files while the app runs on.
#include <sys/stat.h>
#include <sys/syscall.h>

#include <random>

#include "src/history/options/options.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/sys/text.h"
#include "tests/support/seccomp.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

using history::Change;

class Hashing : public RoundTrip {
 protected:
  // Too large to be hashed during the stop.
  static constexpr size_t kSize = 5 << 20;

  void SetUp() override {
    RoundTrip::SetUp();
    FileHashCache::prepare();
    history::apply_settings(0);
    epoch_ = {image_folder() + "/.run.history", 1};
  }
  void TearDown() override {
    history::stop_recording();
    RoundTrip::TearDown();
  }

  // What a hook does.
  static void hooked(const Change& change, const std::function<long()>& call) {
    history::begin(change);
    const long result = call();
    history::end(result);
    ASSERT_GE(result, 0);
  }
  static void overwrite(int fd, const std::string& bytes, int64_t offset) {
    hooked({.fd = fd, .offset = offset, .length = bytes.size()},
           [&] { return pwrite(fd, bytes.data(), bytes.size(), offset); });
  }

  std::string random_text(size_t size) {
    std::string text(size, '\0');
    for (size_t at = 0; at < size; at += 509) text[at] = static_cast<char>(random_());
    return text;
  }
  static Hash hash_of(int fd, uint64_t size) { return *hash_range(fd, 0, size); }
  std::optional<File> saved(std::string_view name) const {
    for (const File& file : decode_records(records_).records.files) {
      if (name_of(file.path) == name) return file;
    }
    return std::nullopt;
  }
  uint64_t bytes_read_by_a_checkpoint() {
    const auto so_far = [] { return sys::number_after(contents_of("/proc/self/io"), "rchar:"); };
    const uint64_t before = so_far();
    checkpoint();
    return so_far() - before;
  }

  std::mt19937 random_{1};
};

TEST_F(Hashing, IsOfTheFileAtTheSnapshotWhateverTheAppDoesMeanwhile) {
  for (int round = 0; round < 8; ++round) {
    SCOPED_TRACE(round);
    const int fd = open_new("out", random_text(kSize), O_RDWR);
    const Hash wanted = hash_of(fd, kSize);
    meanwhile_ = [&] {
      for (int step = 0; step < 20; ++step) {
        const auto at = static_cast<int64_t>(random_() % (kSize + 1000));
        if (round % 2 == 1 && step % 10 == 5) {
          hooked({.kind = Change::Kind::resize, .fd = fd, .length = static_cast<uint64_t>(at)},
                 [&] { return ftruncate(fd, at); });
        } else {
          overwrite(fd, std::string(1 + random_() % 300'000, 'x'), at);
        }
      }
      if ((round & 2) != 0) {
        hooked({.kind = Change::Kind::rename, .at = {.path = "out"}, .to = {.path = "moved"}},
               [] { return rename("out", "moved"); });
      }
      const char* name = (round & 2) != 0 ? "moved" : "out";
      if ((round & 4) != 0)
        hooked({.kind = Change::Kind::remove, .at = {.path = name}}, [&] { return unlink(name); });
    };
    checkpoint();
    EXPECT_TRUE(saved("out")->hashed);
    EXPECT_EQ(saved("out")->hash, wanted);
    close(fd);
  }
}

TEST_F(Hashing, AWriteThatNoHookSawLeavesTheFileUnhashed) {
  const int fd = open_new("out", random_text(kSize), O_RDWR);
  meanwhile_ = [&] {
    overwrite(fd, "seen", kSize / 2);
    EXPECT_EQ(pwrite(fd, "unseen", 6, 0), 6);
  };
  checkpoint();
  EXPECT_FALSE(saved("out")->hashed);
}

TEST_F(Hashing, AFileIsReadAgainOnlyIfItHasChanged) {
  if (access("/proc/self/io", R_OK) != 0) GTEST_SKIP() << "this kernel does not count reads";
  constexpr uint64_t kLarge = 32 << 20;
  const int output = open_new("out", std::string(kLarge, 'o'), O_RDWR);
  open_new("in", std::string(kLarge, 'i'), O_RDONLY);
  // Long enough for a file system that counts whole seconds, where need be.
  for (struct stat status{}; fstat(output, &status) == 0 && !has_settled(status);) usleep(5000);
  EXPECT_GT(bytes_read_by_a_checkpoint(), 2 * kLarge);
  EXPECT_LT(bytes_read_by_a_checkpoint(), kLarge / 8);
  EXPECT_EQ(saved("out")->hash, hash_of(output, kLarge));

  overwrite(output, "x", kLarge / 2);
  EXPECT_LT(bytes_read_by_a_checkpoint(), 3 * kLarge / 2);
  EXPECT_EQ(saved("out")->hash, hash_of(output, kLarge));
}

TEST_F(Hashing, AClosedFileIsEnteredUnlessTheAppChangesItMeanwhile) {
  for (const char* name : {"finished", "busy", "deleted"}) {
    write_file(name, "result").value();
    note_written(AT_FDCWD, name);
  }
  note_removed(AT_FDCWD, "deleted");
  meanwhile_ = [] {
    Fd fd;
    hooked({.kind = Change::Kind::open, .at = {.path = "busy"}, .flags = O_WRONLY},
           [&] { return fd.reset(open("busy", O_WRONLY)), fd.get(); });
    overwrite(fd.get(), "R", 0);
  };
  checkpoint();
  ASSERT_TRUE(saved("finished"));
  EXPECT_TRUE(saved("finished")->closed);
  EXPECT_EQ(saved("finished")->hash, hash_of(open_file("finished", O_RDONLY)->get(), 6));
  EXPECT_FALSE(saved("busy"));
  EXPECT_FALSE(saved("deleted"));
  for (const char* name : {"finished", "busy"}) note_removed(AT_FDCWD, name);
}

TEST_F(Hashing, NoImageCountsOnAClosedFileThatFailsToReachItsDisk) {
  // The first is known by its name, and the second as what a child may have written.
  for (const int call : {SYS_fdatasync, SYS_syncfs}) {
    write_file("finished", "result").value();
    EXPECT_TRUE(true_in_another_process([&] {
      call == SYS_fdatasync ? note_written(AT_FDCWD, "finished") : note_unseen_writer();
      test::refuse_call(call, EIO);
      Snapshot snapshot({.run_lock = image_folder() + "/.run.alive", .free_memory = UINT64_MAX});
      const std::vector<int> fds = *list_fds();
      for (const int fd : fds) close(fd);
      return snapshot.capture() && snapshot.finish() == EIO;
    })) << call;
  }
}

}  // namespace
}  // namespace hkc::host::files
