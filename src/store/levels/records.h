// What the storage levels write down, and tell each other.
#pragma once

#include <string>
#include <vector>

#include "src/base/settings/settings.h"
#include "src/image/codec.h"
#include "src/store/sets.h"

namespace hkc {

void fields(auto& codec, image::Is<Levels> auto& value) {
  codec(value.local, value.partner, value.parity, value.shared);
}
constexpr LogLevel last_value(LogLevel) { return LogLevel::debug; }

}  // namespace hkc

namespace hkc::store {

void fields(auto& codec, image::Is<Checkpoint> auto& value) {
  codec(value.run, value.sequence, value.created_ns, value.ranks, value.job);
}

}  // namespace hkc::store

namespace hkc::store {

using image::Is;

// From the cheapest to the dearest.
enum class Level { local, partner, parity, shared };
constexpr Level last_value(Level) { return Level::shared; }

// A file, and a rank that can reach it.
struct Place {
  uint32_t rank = 0;
  Level level = Level::local;
  std::string name;

  auto operator<=>(const Place&) const = default;
};
void fields(auto& codec, Is<Place> auto& value) { codec(value.rank, value.level, value.name); }

// Why a file could not be read or written.
struct Fault {
  Place place;
  std::string why;
  bool writing = false;
  int os_error = 0;
};
void fields(auto& codec, Is<Fault> auto& value) {
  codec(value.place, value.why, value.writing, value.os_error);
}

// An image, wherever it is.
struct ImageInfo {
  Checkpoint checkpoint;
  uint32_t rank = 0;
  std::string name;
  uint64_t size = 0;
  Hash id;
  std::string base_name;  // Empty for a full image.
  Hash base_id;
};
void fields(auto& codec, Is<ImageInfo> auto& value) {
  codec(value.checkpoint, value.rank, value.name, value.size, value.id, value.base_name, value.base_id);
}

// The checkpoint that a run last finished, as noted in HKC_DIR. It outlasts the nodes that held the images.
struct Note {
  Checkpoint checkpoint;
  std::string name;
  std::vector<std::string> nodes;   // By rank. Empty if it was written to HKC_DIR.
  std::vector<Checkpoint> earlier;  // Those before it that the nodes should still hold, newest first.
};
void fields(auto& codec, Is<Note> auto& value) {
  codec(value.checkpoint, value.name, value.nodes, value.earlier);
}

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
};
void fields(auto& codec, Is<Handed> auto& value) {
  codec(value.image, value.origin, value.exiting, value.dir, value.local_dir, value.node, value.levels,
        value.keep, value.local_keep, value.max_bytes, value.group_size, value.parities, value.flush_rate,
        value.log);
}

}  // namespace hkc::store
