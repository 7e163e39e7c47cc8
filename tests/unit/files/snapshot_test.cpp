#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <random>

#include "src/host/records/files.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/descriptors/system.h"
#include "tests/unit/files/round_trip.h"

namespace {
volatile size_t allocations = 0;
}

#ifdef __SANITIZE_ADDRESS__
// ASan has a malloc of its own, which calls this.
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*, size_t) {
  allocations = allocations + 1;
}
#else
// Stands in front of libc's, for libc's own calls too.
extern "C" void* __libc_malloc(size_t size);
extern "C" [[gnu::visibility("default")]] void* malloc(size_t size) noexcept {
  allocations = allocations + 1;
  return __libc_malloc(size);
}
#endif

namespace hkc::host::files {
namespace {

using OwnFds = RoundTrip;
using Stall = RoundTrip;
using Format = RoundTrip;

TEST_F(OwnFds, AreOutOfTheWayAndNeverSaved) {
  const int lowest = dup(0);
  close(lowest);
  OwnFd own = OwnFd::adopt(Fd(socket(AF_NETLINK, SOCK_DGRAM, 0))).value();
  const int number = own.get();
  EXPECT_GT(number, 400);
  EXPECT_EQ(dup(0), lowest);
  round_trip();
  EXPECT_EQ(own.get(), -1);
  EXPECT_EQ(fcntl(number, F_GETFD), -1);
}

TEST_F(OwnFds, LeaveANumberThatTheAppTookOver) {
  OwnFd own = OwnFd::adopt(Fd(socket(AF_UNIX, SOCK_DGRAM, 0))).value();
  const int number = own.get();
  dup2(open_new("a", "the app's", O_RDONLY), number);
  EXPECT_FALSE(own);
  own.reset();
  EXPECT_EQ(take(number), "the app's");
}

TEST_F(OwnFds, TheRestartsOwnAreMovedOutOfTheWay) {
  const int app = open_new("a", "the app's", O_RDONLY);
  checkpoint();
  die();
  ASSERT_TRUE(true_in_another_process([&] {
    int kept = open_new("b", "hkc's", O_RDONLY | O_CLOEXEC);
    const bool in_the_way = kept == app;
    Restorer restorer = Restorer::read(records_, options_).value();
    return in_the_way && restorer.open() && restorer.place(std::array{&kept}) && take(app) == "the app's" &&
           take(kept) == "hkc's" && fcntl(kept, F_GETFD) == FD_CLOEXEC;
  }));
}

TEST_F(Stall, CallsNoMalloc) {
  std::array<int, 2> fds{};
  ASSERT_EQ(pipe(fds.data()), 0);
  put(fds[1], "piped");
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, fds.data()), 0);
  put(fds[1], "sent");
  put(memfd_create("memory", 0), "contents");
  open_new("out", "output", O_WRONLY);
  ASSERT_GE(eventfd(1, 0), 0);
  ASSERT_GE(socket(AF_INET, SOCK_STREAM, 0), 0);
  for (const bool refused : {false, true}) {
    if (refused) socket(AF_NETLINK, SOCK_DGRAM, 0);
    Snapshot snapshot({.run_lock = dir_ / "lock", .free_memory = UINT64_MAX, .carry_limit = 1 << 20});
    const size_t before = allocations;
    EXPECT_NE(snapshot.capture(), refused);
    EXPECT_EQ(refused ? 0 : snapshot.finish(), 0);
    EXPECT_EQ(allocations, before);
    EXPECT_GT(before, 0);
  }
}

struct Old {
  int number = 0;

  void fields(auto& io) { io(number); }
};

struct New {
  int number = 0;
  std::string added = "default";

  void fields(auto& io) { io(number, added); }
};

TEST(Codec, ReadsOlderRecordsAndRejectsNewer) {
  const auto read = decode<New>(encode(Old{-7}));
  EXPECT_EQ(read.number, -7);
  EXPECT_EQ(read.added, "default");
  const Result<Old> newer = attempt([] { return decode<Old>(encode(New{})); });
  ASSERT_FALSE(newer);
  EXPECT_TRUE(says(newer.error().message(), "later release"));
}

// These bytes must stay readable: never make them anew.
TEST_F(Format, VersionOneIsRead) {
  using namespace std::string_literals;
  records_ =
      "hi"                                                     // Blobs.
      "\x01/\x12\x00\x00"                                      // Directory, umask, run lock, boot id.
      "\x02"                                                   // Descriptions:
      "\x09\x01\x01\x05\x02\x04\x00\x01\x00\x00"               // a regular file at 5, offset 1;
      "\x07\x06\x01\x06\x02\x02\x2a\x00"                       // an eventfd at 6, count 42.
      "\x01\x14\x02\x01m\x80\x03\x02\x00\x01\x00\x00\x00\x01"  // Files: a memfd of 2 bytes,
      "\x01\x04\x00\x02\x00\x02\x00\x00"                       // its one run, seals, stream.
      "\x00"                                                   // Mappings.
      "\x2f\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00"s;     // Size and version.
  ASSERT_EQ(objection(), "");
  EXPECT_TRUE(true_in_another_process([&] {
    Restorer restorer = Restorer::read(records_, options_).value();
    eventfd_t count = 0;
    return restorer.open() && restorer.place({}) && take(5) == "i" && eventfd_read(6, &count) == 0 &&
           count == 42;
  }));
  records_[records_.size() - 4] = kFilesVersion + 1;
  EXPECT_TRUE(says(objection(), "later release"));
}

// The fixture must stay readable: never make it anew.
TEST_F(Format, VersionTwoIsRead) {
  using namespace std::string_literals;
  records_ = contents_of(test::source("tests/unit/files/fixtures/version2.records"));
  const Records records = decode_records(records_).records;
  EXPECT_EQ(records.history.folder, "/job/images/.run.history");
  EXPECT_EQ(records.history.epoch, 3U);
  EXPECT_EQ(records.history.id, 1'700'000'000'000'000'000U);
  EXPECT_EQ(records.files.at(0).inode, 77U);
  options_.maps.push_back({"/job", dir_ / "work"});
  EXPECT_TRUE(true_in_another_process([&] {
    Restorer restorer = Restorer::read(records_, options_).value();
    return restorer.claim() && restorer.open() && restorer.place({}) && take(5) == "put";
  }));
  EXPECT_EQ(contents_of("tmp/link"), "\0\0scratch"s);
}

TEST_F(Format, DamageIsAnErrorAndNeverACrash) {
  put(memfd_create("memory", 0), "contents");
  std::array<int, 2> fds{};
  ASSERT_EQ(pipe(fds.data()), 0);
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data()), 0);
  open_new("in", "input", O_RDONLY);
  checkpoint();
  die();
  const std::string sound = records_;
  for (size_t size = 0; size < sound.size(); ++size) {
    EXPECT_FALSE(Restorer::read(std::string_view(sound).substr(0, size), options_)) << size;
  }
  std::mt19937 random(1);
  int rejected = 0;
  for (int round = 0; round < 2000; ++round) {
    records_ = sound;
    records_[random() % records_.size()] = static_cast<char>(random());
    rejected += objection().empty() ? 0 : 1;
  }
  EXPECT_GT(rejected, 100);
}

}  // namespace
}  // namespace hkc::host::files
