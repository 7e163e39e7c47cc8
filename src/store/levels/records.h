// What the storage levels write down, and tell each other.
#pragma once

#include <string>
#include <vector>

#include "src/base/codec.h"
#include "src/base/settings/settings.h"
#include "src/store/sets.h"

namespace hkc {

constexpr LogLevel last_value(LogLevel) { return LogLevel::debug; }

}  // namespace hkc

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
struct Fault {
  Place place;
  std::string why;
  bool writing = false;
  int os_error = 0;

  void fields(auto& io) { io(place, why, writing, os_error); }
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

// The checkpoint that a run last finished, as noted in HKC_DIR. It outlasts the nodes that held the images.
struct Note {
  Checkpoint checkpoint;
  std::string name;
  std::vector<std::string> nodes;   // By rank. Empty if it was written to HKC_DIR.
  std::vector<Checkpoint> earlier;  // Those before it that the nodes should still hold, newest first.

  void fields(auto& io) { io.fixed(checkpoint, name, nodes, earlier); }
};

// What hand_over() gives. A restarted process has the libhkc.so of its image, so this may reach a newer hkc:
// new fields go at the end, and must be optional.
struct Handed {
  std::string image;   // A path.
  std::string origin;  // A name.
  bool exiting = false;
  std::string dir;
  std::string local_dir;
  std::string node;
  Levels levels;
  unsigned keep = 0;
  unsigned local_keep = 0;
  uint64_t max_bytes = 0;
  unsigned group_size = 0;
  unsigned parities = 0;
  uint64_t flush_rate = 0;
  LogLevel log = LogLevel::info;

  void fields(auto& io) {
    io.fixed(image, origin, exiting, dir, local_dir, node, levels.local, levels.partner, levels.parity,
             levels.shared, keep, local_keep, max_bytes, group_size, parities, flush_rate, log);
  }
};

}  // namespace hkc::store
