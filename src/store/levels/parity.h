// A parity group and its files; docs/reference/storage-levels.md describes the layout.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "src/store/levels/records.h"

namespace hkc::store {

// Each member's image is cut into data() pieces, and there are as many stripes as members. In stripe s, the
// members from s on hold the parities, and the ones after them give one piece each. So a lost member costs
// every stripe one symbol.
struct Group {
  Checkpoint checkpoint;
  std::vector<ImageInfo> members;  // One of size 0 has no image in this checkpoint, and only holds parity.
  uint32_t parities = 0;

  uint32_t size() const { return members.size(); }
  uint32_t data() const { return size() - parities; }
  uint64_t piece_bytes() const;
  // Who holds a symbol. A data symbol's number is that of the piece in its image, and a parity's, less
  // data(), that of the piece in its parity file.
  uint32_t member_of(uint32_t stripe, uint32_t symbol) const { return (stripe + parities + symbol) % size(); }
  uint32_t stripe_of(uint32_t member, uint32_t symbol) const {
    return (member + 2 * size() - parities - symbol) % size();
  }
  // How much of a piece lies within the member's image.
  uint64_t bytes_in(uint32_t member, uint32_t piece) const {
    const uint64_t whole = members[member].size;
    return std::min(piece_bytes(), whole - std::min(whole, piece * piece_bytes()));
  }
  std::string file_name(uint32_t member) const {
    return members[member].name + std::string(kParityExtension);
  }
  void fields(auto& io) { io.fixed(checkpoint, members, parities); }
};

// What a parity file says about itself, after its pieces.
struct ParityRecord {
  Group group;
  uint32_t member = 0;
  std::vector<Hash> hashes;  // Of its pieces.

  void fields(auto& io) { io.fixed(group, member, hashes); }
};

std::string parity_trailer(const ParityRecord& record);
Result<ParityRecord> read_parity_trailer(const std::string& path);

}  // namespace hkc::store
