#pragma once

#include <array>
#include <cstdint>

#include "src/history/format/records.h"
#include "src/history/recorder/change.h"
#include "src/sys/signals.h"

namespace hkc::history {

// A change between begin() and end(), and what the recorder has done for it.
struct Pending {
  Change change;
  // Whether begin() has returned and end() has not been called. Only then may the stop handler touch this.
  bool under_way = false;
  // The generation (status.h) in which it was protected. Nothing below counts in another.
  uint32_t generation = 0;

  // The file's tally, whose `in_flight` has been raised by `in_flight`.
  Tally* tally = nullptr;
  uint64_t in_flight = 0;
  // Whether the write goes into the tally's run of bytes, and whether it then lands at the file's end and
  // leaves the descriptor's offset alone.
  bool joins_run = false;
  bool ends_at_size = false;
  // Bytes below this offset belong to an earlier epoch.
  uint64_t run_floor = 0;
  // How far it may move the descriptor's offset under another thread's write.
  uint64_t pushes_by = 0;

  // It has been taken, and goes to the mapping or descriptor that the call makes.
  Hold* hold = nullptr;
  int64_t modified_ns = 0;  // The file's time before an open.

  // For a change of names: its frames, which are cancelled if it fails, and the hash of a name that it makes.
  uint8_t frame_count = 0;
  std::array<uint64_t, 2> frames{};
  uint64_t new_name = 0;
  bool by_guest = false;
  // The thread's own mask, while all signals stay blocked for the call.
  bool blocks_signals = false;
  sys::SignalSet mask = 0;
};

}  // namespace hkc::history
