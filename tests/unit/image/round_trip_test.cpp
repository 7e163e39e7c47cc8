#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "src/base/file.h"
#include "src/image/flatten.h"
#include "src/image/format.h"
#include "tests/unit/image/sample.h"

namespace hkc::image {
namespace {

using testing::HasSubstr;
using RoundTrip = ImageTest;
using Delta = ImageTest;

TEST_F(RoundTrip, KeepsTheManifestBlobsAndFiles) {
  const std::string contents = mixed_bytes(700'001, 1);
  write_file(folder_ / "input", "skip" + contents).value();
  const Fd input = open_file(folder_ / "input", O_RDONLY).value();
  Writer writer = Writer::create(options("a.hkc"), full_manifest()).value();
  std::string record = "as it was";
  writer.add_blob("record", record);
  record = "changed!!";
  writer.add_blob("empty", "");
  writer.add_blob("zeros", std::string(5000, '\0'));
  writer.add_file("file", 0, input.get(), 4, contents.size());
  writer.set_timing({.freeze_us = 7, .stall_us = 11});
  ASSERT_TRUE(writer.commit());

  const Reader reader = Reader::open(folder_ / "a.hkc").value();
  EXPECT_EQ(encode_manifest(reader.manifest()), encode_manifest(full_manifest()));
  EXPECT_EQ(*reader.blob("record"), "as it was");
  EXPECT_EQ(*reader.blob("empty"), "");
  EXPECT_TRUE(*reader.blob("zeros") == std::string(5000, '\0'));
  EXPECT_TRUE(*reader.blob("file") == contents);
  EXPECT_THAT(reader.blob("other").error().what, HasSubstr("no section 'other'"));
  EXPECT_EQ(reader.timing().freeze_us, 7U);
  EXPECT_EQ(reader.timing().stall_us, 11U);
  EXPECT_EQ(reader.totals().stored, read_file(reader.path())->size());
  EXPECT_EQ(reader.totals().zero, writer.outcome()->totals.zero);
}

TEST_F(RoundTrip, AnyWindowOfAnyLayoutReadsBack) {
  constexpr size_t kSpace = 3 << 20;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random(seed);
    Memory memory;
    std::string expected(kSpace, '?');
    const uint64_t unit = seed % 2 ? 1 : kPage;
    for (uint64_t at = 0, size = 0;; at += size) {
      at += random() % 3 * (random() % 50'000 / unit * unit);
      size = (1 + random() % (random() % 2 ? 9000 : 900'000) / unit) * unit;
      if (at + size > kSpace) break;
      expected.replace(at, size, memory[at] = mixed_bytes(size, random()));
    }
    const Reader reader =
        Reader::open(write(fmt::format("{}.hkc", seed), memory, seed % 3 ? kZstd : kNone)).value();

    std::string got(kSpace, '?');
    std::vector<Target> targets;
    for (uint64_t at = 0; at < kSpace;) {
      const uint64_t size = std::min(kSpace - at, random() % 400'000);
      if (random() % 4 == 0) {
        expected.replace(at, size, size, '?');
      } else {
        targets.insert(targets.begin(), {at, size, got.data() + at});
      }
      at += size;
    }
    reader.read("memory", targets).value();
    ASSERT_TRUE(got == expected) << "seed " << seed;
  }
}

// Large enough for many threads and for direct I/O, on a disk.
TEST_F(RoundTrip, LargeImagesReadBackInEveryMode) {
  const Memory memory{{0x7f0000003000, mixed_bytes(72 << 20, 2)}};
  for (const Compression& compression : {Compression{}, kNone, kZstd}) {
    const test::TempDir disk;
    Writer writer =
        Writer::create({.folder = disk.path(), .name = "a.hkc", .compression = compression}, {}).value();
    writer.add("memory", memory.begin()->first, memory.begin()->second.data(), memory.begin()->second.size());
    ASSERT_TRUE(writer.commit());
    EXPECT_TRUE(read_memory(*Reader::open(disk / "a.hkc")) == memory);
  }
}

// The kernel can't pin secret memory for direct I/O, nor some memory that a driver has mapped.
TEST_F(RoundTrip, ReadsFromADiskIntoMemoryThatCannotBePinned) {
  constexpr long kMemfdSecret = 447;
  constexpr size_t kSecretBytes = 4 << 20;
  const Fd secret(static_cast<int>(syscall(kMemfdSecret, 0)));
  void* start = secret && ftruncate(secret.get(), kSecretBytes) == 0
                    ? mmap(nullptr, kSecretBytes, PROT_READ | PROT_WRITE, MAP_SHARED, secret.get(), 0)
                    : MAP_FAILED;
  if (start == MAP_FAILED) GTEST_SKIP() << "this machine gives no secret memory";
  const std::string bytes = random_bytes(40 << 20, 3);
  const test::TempDir disk;
  Writer writer = Writer::create({.folder = disk.path(), .name = "a.hkc", .compression = kNone}, {}).value();
  writer.add("memory", 0, bytes.data(), bytes.size());
  ASSERT_TRUE(writer.commit());
  posix_fadvise(open_file(disk / "a.hkc", O_RDONLY)->get(), 0, 0, POSIX_FADV_DONTNEED);

  std::string rest(bytes.size() - kSecretBytes, '?');
  const Target targets[] = {{0, kSecretBytes, start}, {kSecretBytes, rest.size(), rest.data()}};
  Reader::open(disk / "a.hkc")->read("memory", targets).value();
  EXPECT_TRUE(std::string(static_cast<char*>(start), kSecretBytes) + rest == bytes);
  munmap(start, kSecretBytes);
}

TEST_F(RoundTrip, EveryLevelCompressesEverySizeOfChunk) {
  const Memory memory{{0, std::string(9000, 'a')},
                      {1 << 20, std::string(100'000, 'b')},
                      {2 << 20, std::string(kChunkBytes, 'c')}};
  for (int level = 1; level <= 19; ++level) {
    const Reader reader =
        Reader::open(write(fmt::format("{}.hkc", level), memory, {Compression::Mode::fixed, level})).value();
    EXPECT_LT(reader.find("memory")->totals.stored, 500U) << level;
    EXPECT_TRUE(read_memory(reader) == memory) << level;
  }
}

TEST_F(RoundTrip, ZeroPagesTakeNoRoomAndAreNotTouched) {
  std::string bytes(16 << 20, '\0');
  bytes[5 * kPage + 4095] = 1;
  const Reader reader = Reader::open(write("a.hkc", {{0, bytes}}, kNone)).value();
  EXPECT_EQ(reader.find("memory")->totals.stored, kPage);
  EXPECT_LT(reader.totals().stored, 4 * kPage);

  auto* memory =
      static_cast<char*>(mmap(nullptr, bytes.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + 5 * kPage, kPage, PROT_READ | PROT_WRITE);
  const Target target{0, bytes.size(), memory, true};
  reader.read("memory", {&target, 1}).value();
  EXPECT_EQ(memory[5 * kPage + 4095], 1);
  munmap(memory, bytes.size());
}

#ifndef __SANITIZE_THREAD__
TEST_F(RoundTrip, ASourceThatChangesStillGivesAWholeImage) {
  Memory memory{{0, random_bytes(20 << 20, 3)}};
  std::jthread scribbler([data = memory[0].data()](const std::stop_token& stop) {
    for (char value = 0; !stop.stop_requested(); ++value) std::memset(data, value, 20 << 20);
  });
  EXPECT_EQ(complaint(write("a.hkc", memory, kNone)), "");
}
#endif

TEST_F(Delta, HoldsOnlyWhatChangedThroughAChain) {
  Memory memory{{kPage, random_bytes(8 << 20, 4)}};
  std::string last = write("0.hkc", memory);
  for (int step = 1; step <= 3; ++step) {
    memory[kPage][step << 20] ^= 1;
    last = write(fmt::format("{}.hkc", step), memory, kZstd, last);
    const Reader delta = Reader::open(last).value();
    EXPECT_EQ(delta.find("memory")->totals.stored, kChunkBytes);
    EXPECT_EQ(delta.totals().inherited, (8 << 20) - kChunkBytes);
    EXPECT_TRUE(read_memory(delta) == memory);
  }
}

TEST_F(Delta, FindsContentThatMoved) {
  const std::string bytes = random_bytes(kChunkBytes, 5);
  const Memory moved{{8 * kChunkBytes, bytes}, {20 * kChunkBytes, bytes}};
  const Reader delta = Reader::open(write("1.hkc", moved, kNone, write("0.hkc", {{0, bytes}}))).value();
  EXPECT_EQ(delta.find("memory")->totals.stored, 0U);
  EXPECT_TRUE(read_memory(delta) == moved);
}

TEST_F(Delta, NamesABaseThatIsDamagedMissingOrReplaced) {
  const Memory memory{{0, random_bytes(1 << 20, 6)}};
  const std::string base = write("0.hkc", memory);
  const std::string delta = write("1.hkc", memory, kZstd, base);
  std::string bytes = read_file(base).value();
  bytes[bytes.size() / 2] ^= 1;
  write_file(base, bytes).value();
  EXPECT_THAT(complaint(delta), HasSubstr("0.hkc: damaged image"));
  unlink(base.c_str());
  EXPECT_THAT(complaint(delta), HasSubstr("0.hkc: can't open"));
  EXPECT_TRUE(Reader::open(delta, {.open_bases = false}));
  write("0.hkc", {{0, "another"}});
  EXPECT_THAT(complaint(delta), HasSubstr("0.hkc is another image now"));
}

TEST_F(Delta, FlattensToAnImageThatStandsAlone) {
  Memory memory{{12345, mixed_bytes(70 << 20, 7)}, {uint64_t{1} << 40, "far away"}};
  const std::string base = write("0.hkc", memory, kNone);
  memory[12345][100] ^= 1;
  const Reader delta = Reader::open(write("1.hkc", memory, kNone, base)).value();
  flatten(delta, folder_ / "flat.hkc", kNone).value();
  EXPECT_THAT(flatten(delta, base, kNone).error().what, HasSubstr("exists already"));
  unlink(base.c_str());
  const Reader flat = Reader::open(folder_ / "flat.hkc").value();
  EXPECT_EQ(encode_manifest(flat.manifest()), encode_manifest(full_manifest()));
  EXPECT_EQ(flat.timing().written_us, delta.timing().written_us);
  EXPECT_TRUE(read_memory(flat) == memory);
}

}  // namespace
}  // namespace hkc::image
