// What the process that wrote an image tells whoever publishes it: itself, hkc-flush, or its MPI proxy.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/settings/settings.h"

namespace hkc::store {

// A restarted process runs the library in its image, so a later release of hkc must be able to read this.
struct Publication {
  std::string image;   // The path of the new image.
  std::string origin;  // The name of the image that the process was restarted from, if any.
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
  bool first = false;  // It is the run's first image.

  // Whether the image lies in node-local storage, and not in HKC_DIR.
  bool is_on_node() const;
  // "<program>-<pid>", with which the names of all the run's images begin.
  std::string stem() const;

  void fields(auto& io) {
    io.fixed(image, origin, exiting, dir, local_dir, node, levels.local, levels.partner, levels.parity,
             levels.shared, keep, local_keep, max_bytes, group_size, parities, flush_rate, log);
    io(first);
  }
};

Publication publication_of(const Settings& settings, const std::string& image, const std::string& origin,
                           bool exiting, bool first);

std::string to_bytes(const Publication& publication);
// fail()s on bytes that are not one.
Publication publication_from(std::string_view bytes);

// Whether a level that gets every so many checkpoints, and last got number `last`, should get this one.
constexpr bool is_due(unsigned every, uint64_t last, uint64_t sequence) {
  return every != 0 && sequence / every > last / every;
}

}  // namespace hkc::store

namespace hkc {

constexpr LogLevel last_value(LogLevel) { return LogLevel::debug; }

}  // namespace hkc
