#include <sys/syscall.h>

#include <random>
#include <thread>

#include "src/history/recorder/state/descriptors.h"
#include "src/history/recorder/state/status.h"
#include "src/history/recorder/state/tallies.h"
#include "tests/support/seccomp.h"
#include "tests/unit/recorder/recording.h"

namespace hkc::history {
namespace {

using RecordedContents = Recording;

std::string noise(size_t size, std::mt19937& random) {
  std::string bytes(size, 0);
  for (size_t index = 0; index < size; index += 61) bytes[index] = static_cast<char>(random() | 1);
  return bytes;
}

void change_at_random(const Fd& file, std::mt19937& random) {
  const int64_t offset = static_cast<int64_t>(random() % (3 << 20));
  const std::string data(1 + random() % (random() % 8 == 0 ? 200'000 : 3000), 'x');
  const int fd = file.get();
  if (const unsigned choice = random() % 100; choice < 40) {
    hooked_write(file, data, offset);
  } else if (choice < 80) {
    hooked_write(file, data);
  } else if (choice < 99) {
    lseek(fd, offset, SEEK_SET);
    note_seek(fd);
  } else {
    hooked({.kind = Kind::resize, .fd = fd, .length = static_cast<uint64_t>(offset)},
           [&] { return ftruncate(fd, offset); });
  }
}

TEST_F(RecordedContents, RandomWritesOfSeveralProcessesCanBeUndone) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const std::string path = make("data", noise((2 << 20) + seed, random));
    const Fd first = hooked_open(path, seed % 2 == 0 ? O_RDWR : O_WRONLY);
    const Fd files[] = {Fd(dup(first.get())), hooked_open(path, O_RDWR)};
    for (int epoch = 0; epoch < 2; ++epoch) {
      const std::string old = contents_of(path);
      checkpoint();
      for (int step = 0; step < 60; ++step) {
        change_at_random(step % 3 == 2 ? first : files[step % 3], random);
        if (step != 40) continue;
        ASSERT_EQ(in_child([&] {
                    for (int count = 0; count < 10; ++count) change_at_random(first, random);
                  }),
                  0);
      }
      ASSERT_TRUE(undone(path) == old) << "seed " << seed;
    }
  }
}

TEST_F(RecordedContents, RewritingAFileInOrderTakesFewRecords) {
  std::mt19937 random(1);
  const std::string old = noise(8 << 20, random);
  const std::string path = make("data", old);
  checkpoint();
  for (int pass = 0; pass < 2; ++pass) {
    const Fd file = hooked_open(path, O_WRONLY);
    for (size_t done = 0; done < old.size(); done += 4096) hooked_write(file, std::string(4096, 'x'));
  }
  EXPECT_TRUE(undone(path) == old);
  EXPECT_LT(records().size(), 25);
}

TEST_F(RecordedContents, TheFirstSavesAreExact) {
  const std::string path = make("data", "header, and the rest");
  checkpoint();
  for (int count = 0; count < 20; ++count) hooked_write(hooked_open(path, O_WRONLY), "HEADER");
  ASSERT_EQ(records(Action::overwritten).size(), 1);
  EXPECT_EQ(records(Action::overwritten)[0].data, "header");
}

TEST_F(RecordedContents, AWriteThatAnotherPushesAlongIsStillProtected) {
  const std::string path = make("data", "0123456789");
  checkpoint();
  const Fd file = hooked_open(path, O_WRONLY);
  hooked({.fd = file.get(), .length = 3}, [&] {
    hooked_write(file, "ab");
    return write(file.get(), "ABC", 3);
  });
  EXPECT_EQ(contents_of(path), "abABC56789");
  EXPECT_EQ(undone(path), "0123456789");
}

TEST_F(RecordedContents, AnotherProcesssWriteBetweenTwoOfTheJobsIsRecorded) {
  const std::string path = make("db", "0123");
  checkpoint();
  const Fd file = hooked_open(path, O_RDWR);
  hooked_write(file, "a", 0);
  usleep(30'000);
  hooked_write(file, "b", 0);
  EXPECT_EQ(records(Action::touched).size(), 1);
  usleep(200'000);
  ASSERT_EQ(pwrite(file.get(), "!", 1, 3), 1);
  hooked_write(file, "c", 0);
  ASSERT_EQ(records(Action::touched).size(), 2);
  EXPECT_GT(records(Action::touched)[1].before.modified_ns,
            tally_of(records(Action::tallied)[0]).last_write_ns);
}

TEST_F(RecordedContents, TruncatingAndMappingSaveWhatTheyCanDestroy) {
  const std::string emptied = make("emptied", "old");
  const std::string mapped = make("mapped", std::string(4096, 'a') + "b");
  checkpoint();
  hooked_write(hooked_open(emptied, O_WRONLY | O_TRUNC), "longer than before");
  EXPECT_EQ(undone(emptied), "old");
  note_shared_mapping(mapped.c_str(), 0, 4096, true);
  note_shared_mapping(mapped.c_str(), 4096, 4096, false);
  EXPECT_EQ(records(Action::touched).back().length, kMaps | kHeld);
  ASSERT_EQ(records(Action::overwritten).size(), 2);
  EXPECT_EQ(records(Action::overwritten)[1].data, "b");
}

TEST_F(RecordedContents, WritesThatDestroyNothingTakeTheFastPath) {
  const std::string path = make("data", "old");
  const auto write_undisturbed = [](const Fd& file) {
    hooked_write(file, "1");
    hooked_write(file, "2");
    // The slow path starts with this, so it could not count a write. No write must seem to follow a pause.
    test::refuse_call(SYS_fcntl, EIO);
    for (int count = 0; count < 98; ++count) {
      descriptors::Facts facts;
      ASSERT_TRUE(descriptors::load(file.get(), recorder_status.generation, facts));
      facts.tally->last_write_ns = INT64_MAX / 2;
      hooked_write(file, "3");
    }
  };
  checkpoint();
  EXPECT_EQ(in_child([&] {
              const Fd file = hooked_open(path, O_WRONLY);
              lseek(file.get(), 0, SEEK_END);
              write_undisturbed(file);
            }),
            0);
  EXPECT_EQ(tally_of(records(Action::tallied).at(0)).written, 100);
}

TEST_F(RecordedContents, TalliesTellTheJobsAppendsFromOthers) {
  const std::string path = make("log", "old\n");
  checkpoint();
  const Fd file = hooked_open(path, O_WRONLY | O_APPEND);
  std::ofstream(path, std::ios::app) << "foreign\n";
  hooked_write(file, "1\n");
  hooked_write(file, "2\n", 0);
  std::ofstream(path, std::ios::app) << "foreign\n";
  hooked_write(file, "3\n");
  hooked_write(file, "4\n");
  std::vector<std::string> runs;
  for (const Logged& record : records(Action::tallied)) {
    const Tally tally = tally_of(record);
    runs.push_back(contents_of(path).substr(tally.appended_from, tally.appended_to - tally.appended_from));
    EXPECT_EQ(tally.in_flight, 0);
  }
  EXPECT_THAT(runs, ElementsAre("", "1\n2\n", "3\n4\n"));
}

TEST_F(RecordedContents, EachChangeBetweenAppendingAndWritingIsRecorded) {
  checkpoint();
  const Fd file = hooked_open(at("log"), O_WRONLY | O_CREAT | O_APPEND);
  for (const char* foreign : {"", "foreign"}) {
    hooked_write(file, "own");
    std::ofstream(at("log"), std::ios::app) << foreign;
    hooked({.kind = Kind::resize, .fd = file.get()}, [&] { return ftruncate(file.get(), 0); });
  }
  std::vector<uint64_t> uses;
  for (const Logged& record : records(Action::touched)) uses.push_back(record.length);
  EXPECT_THAT(uses, ElementsAre(kWrites, kAppends, kWrites));
  ASSERT_EQ(records(Action::overwritten).size(), 1);
  EXPECT_EQ(records(Action::overwritten)[0].data, "ownforeign");
}

TEST_F(RecordedContents, TheRunsOfRacingThreadsAddUp) {
  const std::string path = make("log", "");
  checkpoint();
  const Fd file = hooked_open(path, O_WRONLY | O_APPEND);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int count = 0; count < 4; ++count)
      threads.emplace_back([&] {
        for (int line = 0; line < 500; ++line) hooked_write(file, "line\n");
      });
  }
  uint64_t total = 0;
  for (const Logged& record : records(Action::tallied)) {
    const Tally tally = tally_of(record);
    total += tally.appended_to - tally.appended_from;
  }
  EXPECT_EQ(total, fs::file_size(path));
}

TEST_F(RecordedContents, AWriteThatAnEpochOvertakesIsProtectedAgain) {
  const std::string path = make("data", "0123");
  const Fd file(open(path.c_str(), O_RDWR));
  // The first time, nothing is recorded yet. The second time, those bytes have been saved already.
  for (const char* data : {"ab", "AB"}) {
    const std::string old = contents_of(path);
    hooked({.fd = file.get(), .offset = 0, .length = 2}, [&] {
      checkpoint();
      protect_interrupted_change();
      return pwrite(file.get(), data, 2, 0);
    });
    EXPECT_EQ(undone(path), old);
  }
}

TEST_F(RecordedContents, AChangeThatAHandlerInterruptedIsProtectedWhenTheHandlerEnds) {
  const std::string path = make("data", "0123");
  const Fd file(open(path.c_str(), O_RDWR));
  hooked({.fd = file.get(), .offset = 0, .length = 2}, [&] {
    hooked({.fd = -1, .length = 1}, [&] {
      checkpoint();
      protect_interrupted_change();
      return 1;
    });
    return pwrite(file.get(), "ab", 2, 0);
  });
  EXPECT_EQ(undone(path), "0123");
}

TEST_F(RecordedContents, ADeletedFileThatIsStillWrittenIsRecordedUnderItsKeptName) {
  const std::string path = make("data", "old");
  const Fd file(open(path.c_str(), O_RDWR));
  checkpoint();
  ASSERT_EQ(in_child([&] { hooked_remove(path); }), 0);
  const std::string kept = in_epoch("kept/" + records(Action::removed).at(0).other);
  struct stat status = {};
  fstat(file.get(), &status);
  EXPECT_TRUE(keeps_link_to(status));
  checkpoint();
  hooked_write(file, "new");
  EXPECT_EQ(undone(kept), "old");
}

TEST_F(RecordedContents, ARemovalThatFailsLeavesTheCountOfLinksAsItWas) {
  const std::string path = make("data", "old");
  checkpoint();
  hooked({.kind = Kind::remove, .at = {.path = path.c_str()}}, [&] { return rmdir(path.c_str()); });
  struct stat status = {};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  EXPECT_EQ(programs_link_count(status, -1), 1U);
}

}  // namespace
}  // namespace hkc::history
