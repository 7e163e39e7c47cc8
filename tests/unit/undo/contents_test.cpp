#include "src/history/undo/contents.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "src/base/file.h"
#include "tests/support/paths.h"

namespace hkc::history {
namespace {

TEST(Overlay, ReadsAsIfItsPiecesHadBeenWritten) {
  const test::TempDir folder;
  std::mt19937 random(1);
  const auto letters = [&](size_t size) {
    std::string text(size, '\0');
    for (char& letter : text) letter = static_cast<char>('a' + random() % 26);
    return text;
  };
  const std::string kept = letters(400);
  std::string expected = letters(200);
  write_file(folder / "kept", kept).value();
  write_file(folder / "base", expected).value();
  const Fd base = open_file(folder / "base", O_RDONLY).value();
  expected.resize(400);

  Overlay overlay;
  std::deque<std::string> memory;
  for (int round = 0; round < 300; ++round) {
    const uint64_t offset = random() % 300;
    const uint64_t length = random() % 60;
    const std::array bytes{letters(length), kept.substr(offset, length), std::string(length, '\0')};
    const std::array pieces{Piece{length, memory.emplace_back(bytes[0]).data()},
                            Piece{length, nullptr, folder / "kept", offset}, Piece{length}};
    overlay.lay(offset, pieces[round % 3]);
    expected.replace(offset, length, bytes[round % 3]);

    const uint64_t from = random() % 200;
    std::string found(200, '?');
    overlay.read(base.get(), from, found);
    ASSERT_EQ(found, expected.substr(from, 200)) << round;
  }
}

TEST(Overlay, CoversOnlyWhatHasNoGap) {
  Overlay overlay;
  overlay.lay(10, {10});
  overlay.lay(20, {10});
  overlay.lay(31, {9});
  EXPECT_TRUE(overlay.covers({12, 30}));
  EXPECT_FALSE(overlay.covers({12, 35}));
  EXPECT_FALSE(overlay.covers({9, 12}));
  overlay.clip(25);
  EXPECT_FALSE(overlay.covers({12, 26}));
}

}  // namespace
}  // namespace hkc::history
