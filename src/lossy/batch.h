// The memory file that a program shares with hkc-zfp: a Batch, and behind it a slot for each tile. hkc-zfp
// turns the values in each slot into their stored form, or the other way round. The stored form is never the
// longer, and if it is as long, it is the values themselves.
#pragma once

#include <array>
#include <cstdint>

#include "src/lossy/array.h"

namespace hkc::lossy {

enum class Direction : uint8_t { encode, decode };

struct Batch {
  // A program that outlives an upgrade meets another release's hkc-zfp. So the first two members never move.
  static constexpr uint32_t kVersion = 1;
  static constexpr uint32_t kMostTiles = 64;

  struct Tile {
    Extents extents{};
    uint64_t stored_bytes = 0;
  };

  uint32_t version = kVersion;
  std::array<char, 508> failure{};  // Why hkc-zfp has failed, if it could tell.
  Direction direction = Direction::encode;
  Type type = Type::float32;
  double bound = 0;
  uint64_t slot_bytes = 0;
  uint32_t count = 0;
  std::array<Tile, kMostTiles> tiles{};

  char* slot(uint32_t tile) { return reinterpret_cast<char*>(this + 1) + tile * slot_bytes; }
};

}  // namespace hkc::lossy
