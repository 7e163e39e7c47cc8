// What the storage levels write down, and tell each other.
#pragma once

#include <string>
#include <vector>

#include "src/base/codec.h"
#include "src/store/sets.h"

namespace hkc::store {

// From the cheapest to the dearest.
enum class Level { local, partner, parity, shared };
constexpr Level last_value(Level) { return Level::shared; }

// A file, and a rank that can reach it.
struct Place {
  uint32_t rank = 0;
  Level level = Level::local;
  std::string name;

  auto operator<=>(const Place&) const = default;
  void fields(auto& io) { io(rank, level, name); }
};

// Why a file could not be read or written.
struct FileError {
  Place place;
  std::string why;
  bool writing = false;
  int os_error = 0;
  bool another_users = false;  // The file belongs to another user, who does not let us read it.

  void fields(auto& io) { io(place, why, writing, os_error, another_users); }
};

// An image, wherever it is.
struct ImageInfo {
  Checkpoint checkpoint;
  uint32_t rank = 0;
  std::string name;
  uint64_t size = 0;
  Hash id;
  std::string base_name;  // Empty for a full image.
  Hash base_id;

  void fields(auto& io) { io.fixed(checkpoint, rank, name, size, id, base_name, base_id); }
};

}  // namespace hkc::store
