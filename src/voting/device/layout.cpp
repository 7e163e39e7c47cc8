#include "src/voting/device/layout.h"

#include <algorithm>
#include <cstring>

#include "src/base/hash.h"

namespace hkc::voting {

const Place* Layout::find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(places_, address, {}, &Place::address);
  if (after == places_.begin()) return nullptr;
  const Place& place = *std::prev(after);
  return address - place.address < place.bytes ? &place : nullptr;
}

Fingerprint Layout::fingerprint(std::span<const std::byte> bytes, uint64_t offset) const {
  constexpr size_t kBlockBytes = 128 << 10;  // The second pass finds it in the cache.
  Fingerprint sum;
  for (size_t done = 0; done < bytes.size(); done += kBlockBytes) {
    const std::span<const std::byte> block = bytes.subspan(done, std::min(kBlockBytes, bytes.size() - done));
    const auto hash = [&](const std::byte* data) {
      return hash_bytes(data, block.size(), offset + done).low;
    };
    const uint64_t raw = hash(block.data());
    const std::vector<std::byte> relocated = relocate(block);
    sum += {raw, relocated.empty() ? raw : hash(relocated.data())};
  }
  return sum;
}

std::vector<std::byte> Layout::relocate(std::span<const std::byte> block) const {
  constexpr uint64_t kOddMixer = 0x9e3779b97f4a7c15;
  std::vector<std::byte> copy;
  if (places_.empty()) return copy;
  const uint64_t lowest = places_.front().address;
  const uint64_t range = places_.back().address + places_.back().bytes - lowest;
  for (size_t at = 0; at + sizeof(uint64_t) <= block.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &block[at], sizeof word);
    const Place* target = word - lowest < range ? find(word) : nullptr;
    if (target == nullptr) continue;
    if (copy.empty()) copy.assign(block.begin(), block.end());
    word = target->number * kOddMixer + (word - target->address);
    std::memcpy(&copy[at], &word, sizeof word);
  }
  return copy;
}

}  // namespace hkc::voting
