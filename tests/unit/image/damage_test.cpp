#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <random>

#include "src/base/file.h"
#include "src/image/format.h"
#include "tests/unit/image/sample.h"

namespace hkc::image {
namespace {

using testing::HasSubstr;

// A small image with every kind of chunk.
class Damage : public ImageTest {
 protected:
  Header header() const {
    Header header{};
    std::memcpy(&header, whole_.data(), sizeof(header));
    return header;
  }

  // Makes the hashes right again, as an attacker would, so that the checks behind them are reached.
  std::string resealed(std::string bytes) const {
    Header changed{};
    std::memcpy(&changed, bytes.data(), sizeof(changed));
    const Header old = header();
    const char* table = bytes.data() + old.index_offset;
    for (const auto& [record, size] :
         {std::pair(&changed.sections, old.sections.count * sizeof(SectionRecord)),
          {&changed.extents, old.extents.count * sizeof(ExtentRecord)},
          {&changed.chunks, old.chunks.count * sizeof(ChunkRecord)}}) {
      record->hash = hash_bytes(table, size);
      table += size;
    }
    changed.hash = changed.computed_hash();
    std::memcpy(bytes.data(), &changed, sizeof(changed));
    return bytes;
  }

  std::string with_header(const Header& changed) const {
    return resealed(std::string(reinterpret_cast<const char*>(&changed), sizeof(changed)) +
                    whole_.substr(sizeof(changed)));
  }

  std::string complaint_about(const std::string& bytes) const {
    write_file(path_, bytes).value();
    return complaint(path_);
  }

  const std::string path_ = write("a.hkc",
                                  {{0, random_bytes(300, 1)},
                                   {1 << 20, std::string(9000, 'a') + std::string(9000, '\0') + "end"},
                                   {2 << 20, "from the base"}},
                                  kZstd, write("base.hkc", {{0, "from the base"}}));
  const std::string whole_ = read_file(path_).value();
};

TEST_F(Damage, AFlipOfAnyByteIsCaught) {
  ASSERT_EQ(complaint(path_), "");
  const Fd file = open_file(path_, O_WRONLY).value();
  for (size_t at = 0; at < whole_.size(); ++at) {
    const auto flipped = static_cast<char>(whole_[at] ^ (1 << at % 8));
    ASSERT_EQ(pwrite(file.get(), &flipped, 1, at), 1);
    // By reading alone, as a restart does.
    ASSERT_FALSE(attempt([&] { read_memory(*Reader::open(path_)); })) << "byte " << at;
    ASSERT_EQ(pwrite(file.get(), &whole_[at], 1, at), 1);
  }
}

TEST_F(Damage, AnyOtherLengthIsCaught) {
  EXPECT_THAT(complaint_about(whole_ + '\0'), HasSubstr("bytes after its end"));
  for (size_t size = whole_.size(); size-- > 0;) {
    ASSERT_EQ(truncate(path_.c_str(), size), 0);
    ASSERT_THAT(complaint(path_), HasSubstr(size < kMagic.size() ? "not an hkc image" : "truncated")) << size;
  }
}

TEST_F(Damage, ForeignFilesAreNamedAsSuch) {
  EXPECT_EQ(complaint_about(random_bytes(10'000, 2)), path_ + ": not an hkc image");
  EXPECT_THAT(complaint(folder_.path()), HasSubstr("not an hkc image"));
  ASSERT_EQ(mkfifo((folder_ / "fifo").c_str(), 0600), 0);
  EXPECT_THAT(complaint(folder_ / "fifo"), HasSubstr("not an hkc image"));
  Header newer = header();
  newer.format = 2;
  EXPECT_THAT(complaint_about(with_header(newer)), HasSubstr("image format 2"));
}

TEST_F(Damage, HugeCountsAreRefusedWithoutBeingBelieved) {
  Header huge = header();
  huge.chunks.count = uint64_t{1} << 58;
  EXPECT_THAT(complaint_about(with_header(huge)), HasSubstr("past the format's limit"));

  // A sparse file can be as long as its header says.
  huge.chunks.count = kMaxChunks;
  write_file(path_, with_header(huge)).value();
  ASSERT_EQ(
      truncate(path_.c_str(), whole_.size() + (kMaxChunks - header().chunks.count) * sizeof(ChunkRecord)), 0);
  EXPECT_THAT(complaint(path_), HasSubstr("the index has a hole"));
}

TEST_F(Damage, AnImageThatOthersControlIsRefusedUnlessTrusted) {
  for (const mode_t mode : {0620, 0602}) {
    chmod(path_.c_str(), mode);
    EXPECT_THAT(complaint(path_), HasSubstr("other users can write"));
    EXPECT_EQ(complaint(path_, {.any_owner = true}), "");
  }
  chmod(path_.c_str(), 0644);
  EXPECT_EQ(complaint(path_), "");
  if (chown((folder_ / "base.hkc").c_str(), geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "only root can give a file away";
  EXPECT_THAT(complaint(path_), HasSubstr("base.hkc: it belongs to another user"));
  EXPECT_EQ(complaint(path_, {.any_owner = true}), "");
}

uint64_t mutation_rounds() {
  const char* rounds = getenv("TEST_MUTATIONS");
  return rounds ? std::strtoull(rounds, nullptr, 10) : 10'000;
}

void mutate(std::string& bytes, size_t start, size_t size, std::mt19937_64& random) {
  constexpr std::array<uint64_t, 8> kEdges{
      0, 1, kPage - 1, kPage, kChunkBytes + 1, UINT32_MAX, uint64_t{1} << 63, UINT64_MAX};
  const size_t width = size_t{1} << random() % 4;
  char* at = bytes.data() + start + random() % (size / width) * width;
  uint64_t value = 0;
  std::memcpy(&value, at, width);
  const std::array choices{kEdges[random() % kEdges.size()], value + 1, value - 1,
                           value ^ (uint64_t{1} << random() % (8 * width))};
  std::memcpy(at, &choices[random() % choices.size()], width);
}

// Whatever still opens must keep its reads inside the memory that it is given.
TEST_F(Damage, ResealedMutationsOfTheIndexNeverEscapeTheirTarget) {
  constexpr size_t kGuard = 64;
  constexpr uint64_t kWindow = 20'000;
  uint64_t accepted = 0;
  for (uint64_t seed = 0; seed < mutation_rounds(); ++seed) {
    std::mt19937_64 random(seed);
    std::string bytes = whole_;
    for (uint64_t count = 1 + random() % 3; count > 0; --count) {
      if (random() % 8 == 0) {
        mutate(bytes, 0, offsetof(Header, unused), random);
      } else {
        mutate(bytes, header().index_offset, whole_.size() - header().index_offset, random);
      }
    }
    write_file(path_, resealed(bytes)).value();
    const Result<Reader> reader = Reader::open(path_);
    if (!reader) continue;
    accepted += reader->verify() ? 1 : 0;
    for (const Section& section : reader->sections()) {
      for (const Extent& extent : section.extents) {
        const uint64_t size = std::min(extent.size, kWindow);
        std::string memory(size + 2 * kGuard, '?');
        const Target target{extent.address, size, memory.data() + kGuard};
        static_cast<void>(reader->read(section.name, {&target, 1}));
        ASSERT_EQ(memory.substr(0, kGuard) + memory.substr(kGuard + size), std::string(2 * kGuard, '?'))
            << "seed " << seed;
      }
    }
  }
  EXPECT_GT(accepted, 0U);
  EXPECT_LT(accepted, mutation_rounds() / 2);
}

TEST(Manifest, MutationsAreRefusedOrDecodedFaithfully) {
  const std::string whole = encode_manifest(full_manifest());
  for (size_t size = 0; size < whole.size(); ++size)
    ASSERT_FALSE(decode_manifest(whole.substr(0, size))) << size;
  EXPECT_TRUE(decode_manifest(whole + "a field of a later version"));
  for (uint64_t seed = 0; seed < mutation_rounds(); ++seed) {
    std::mt19937_64 random(seed);
    std::string bytes = whole;
    mutate(bytes, 0, bytes.size(), random);
    const Result<image::Manifest> manifest = decode_manifest(bytes);
    ASSERT_TRUE(!manifest || bytes.starts_with(encode_manifest(*manifest))) << "seed " << seed;
  }
}

TEST(Manifest, ABaseMustLieInTheSameFolder) {
  EXPECT_FALSE(decode_manifest(encode_manifest({.base = Base{"../other.hkc"}})));
}

}  // namespace
}  // namespace hkc::image
