#include "src/host/stopped/tree/twins.h"

#include <algorithm>
#include <cstring>

#include "src/sys/io.h"

namespace hkc::host::tree {
namespace {

constexpr uint64_t kSmallestTwin = 32 << 10;
constexpr uint64_t kBytesCompared = 256 << 10;

}  // namespace

std::vector<Twin> TwinFinder::take_twins(uint32_t member, const HeldMemory& held,
                                         std::vector<PagePiece>& own) {
  buffer_.resize(2 * kBytesCompared);
  std::vector<Twin> twins;
  std::erase_if(own, [&](const PagePiece& piece) {
    if (piece.size < kSmallestTwin || !piece.is_private || held.stack.meets({piece.address, piece.size}) ||
        sys::read_at(held.fd, buffer_.data(), sys::kPageSize, piece.address) != 0)
      return false;
    const std::pair key(piece.size, hash_bytes(buffer_.data(), sys::kPageSize));
    Original& original =
        by_size_and_start_.try_emplace(key, Original{member, held.fd, piece.address, member}).first->second;
    if (original.last_user == member || !have_same_bytes(original, held.fd, piece)) return false;
    original.last_user = member;
    twins.push_back({{piece.address, piece.size}, original.member, original.address});
    return true;
  });
  return twins;
}

bool TwinFinder::have_same_bytes(const Original& original, int fd, const PagePiece& piece) {
  char* const ours = buffer_.data();
  char* const theirs = ours + kBytesCompared;
  for (uint64_t at = 0; at < piece.size; at += kBytesCompared) {
    const uint64_t size = std::min(kBytesCompared, piece.size - at);
    if (sys::read_at(fd, ours, size, piece.address + at) != 0 ||
        sys::read_at(original.fd, theirs, size, original.address + at) != 0 ||
        std::memcmp(ours, theirs, size) != 0)
      return false;
  }
  return true;
}

}  // namespace hkc::host::tree
