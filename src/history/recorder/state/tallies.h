// This process's tallies (format/records.h), in shared mappings of files in the epoch's folder.
//
// A thread uses its pointer to a tally without a lock, and may be stopped at any point. So a mapping is never
// removed. When its epoch ends it becomes anonymous memory, and is used again only in the epoch after the
// next.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "src/history/format/log.h"
#include "src/sys/text.h"

namespace hkc::history {

class Tallies {
 public:
  struct Issued {
    Tally* tally = nullptr;
    std::string_view id;  // Empty if no file could be made for it, so that the tally only seems to count.
    uint64_t index = 0;
  };
  Issued issue(Log& log);
  // Ends the epoch.
  void retire();

 private:
  // Each is twice the size of the one before, up to a limit.
  static constexpr size_t kMostChunks = 64;

  int map_next_chunk(int folder, uint64_t epoch);

  std::array<std::array<Tally*, kMostChunks>, 2> banks_{};
  size_t bank_ = 0;
  size_t chunk_count_ = 0;
  // Of the last chunk.
  sys::FixedText<64> id_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  Tally unrecorded_;
};

// These need no turn (session.h).

// File times are as coarse as this.
inline constexpr int64_t kTickNs = 10'000'000;

void stamp(Tally& tally);
// Whether its last write is so long ago that another process's since then would show in the file's time.
bool has_paused(Tally& tally);
void add_to(uint64_t& counter, uint64_t amount);
// False unless the tally's run ends at `from`.
bool extend_run(Tally& tally, uint64_t from, uint64_t to);

}  // namespace hkc::history
