#include "mpi/rank/messages/direct_ring.h"

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <random>

namespace hkc::mpi {
namespace {

struct CutOff {};

// Each line of a record's data starts with the stamp that the next lap will look for there.
std::string with_stamps_of_next_lap(uint64_t position, size_t size) {
  std::string bytes(size, static_cast<char>(position / DirectRing::kLine));
  for (size_t at = DirectRing::kLine - sizeof(DirectRing::Cell); at + 4 <= size; at += DirectRing::kLine) {
    const uint32_t stamp =
        DirectRing::stamp_for(position + at + sizeof(DirectRing::Cell) + DirectRing::kBytes);
    std::memcpy(&bytes[at], &stamp, sizeof stamp);
  }
  return bytes;
}

TEST(DirectRing, GivesEachRecordOnceWhateverItHoldsAndWhereverWritersAreCutOff) {
  std::mt19937 random(1);
  const auto ring = std::make_unique<DirectRing>();
  std::optional<DirectWriter> writer(std::in_place, *ring, DirectRing::kBytes);
  std::deque<std::string> unread;
  int times_full = 0;
  const auto read_all = [&] {
    while (ring->has_record()) {
      ring->read([&](std::string_view record) {
        ASSERT_TRUE(!unread.empty() && record == unread.front());
        unread.pop_front();
      });
    }
    ASSERT_TRUE(unread.empty());
  };
  for (int step = 0; step < 6000 && !HasFailure(); ++step) {
    const auto size = static_cast<uint32_t>(random() % (step % 2 == 0 ? 100 : 30'000));
    const bool cut = random() % 50 == 0;
    try {
      const bool written = writer->write(size, [&](char* to) {
        const std::string bytes = with_stamps_of_next_lap(ring->find_end(), size);
        bytes.copy(to, size);
        if (cut) throw CutOff{};
        unread.push_back(bytes);
      });
      times_full += written ? 0 : 1;
      if (!written || random() % 40 == 0) read_all();
    } catch (const CutOff&) {
      writer.emplace(*ring, random() % 2 == 0 ? DirectRing::kBytes : 128 << 10);
    }
  }
  read_all();
  EXPECT_GT(times_full, 10);
}

}  // namespace
}  // namespace hkc::mpi
