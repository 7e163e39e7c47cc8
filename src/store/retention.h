// Which of a run's images to delete. Touches no file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::store {

struct Held {
  std::string name;
  std::string base;  // The name of a delta's base.
  uint64_t bytes = 0;
};

struct Retention {
  unsigned keep = 0;       // 0: all.
  uint64_t max_bytes = 0;  // 0: no limit.
  std::string pinned;      // The name of an image that must stay.
};

struct Verdict {
  // Newest first, so a deletion that stops half-way leaves no delta without its base.
  std::vector<std::string> expired;
  uint64_t kept_bytes = 0;
};

// `images` is newest first. The newest, the pinned one and the bases of all that stay are kept whatever the
// limits.
Verdict apply_retention(const std::vector<Held>& images, const Retention& limits);

}  // namespace hkc::store
