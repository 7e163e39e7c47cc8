// What is known about the program's descriptors, so that most writes need no system call.
//
// Any thread may read it at any time. A descriptor is stored by the thread that has just opened it, or else
// by the one whose turn it is (session.h).
#pragma once

#include <cstdint>

#include "src/history/format/records.h"

namespace hkc::history::descriptors {

struct Facts {
  // Null if changes through this descriptor are not recorded.
  Tally* tally = nullptr;
  // Old bytes are saved from `saved_from` to `saved_to`, and none are left to save from `old_end` on.
  uint64_t saved_from = 0;
  uint64_t saved_to = 0;
  uint64_t old_end = 0;
  bool appends = false;
  bool is_stream = false;
  bool is_new = false;       // The file was made in this epoch.
  bool shares_disk = false;  // With the history.

  bool may_write(uint64_t offset, uint64_t length) const {
    return offset >= old_end || (offset >= saved_from && offset <= saved_to && length <= saved_to - offset);
  }
};

// False unless they were stored in this generation.
bool load(int fd, uint32_t generation, Facts& facts);
void store(int fd, uint32_t generation, const Facts& facts);
void forget(unsigned first, unsigned last);

// For a descriptor whose facts have been loaded. Whether its offset was seen to be past the old end, and
// nothing can have moved it back since.
bool is_past_old_end(int fd, const Facts& facts);
// Asks the kernel for the offset, and says whether a write there destroys nothing that has yet to be saved.
bool may_write_at_offset(int fd, const Facts& facts, uint64_t length);

// A seek on one descriptor moves its duplicates too, so it casts doubt on all.
void note_seek();
// A child can move the offsets of all descriptors that are open now, and tells nobody.
void note_child();
void note_no_children();
// Since note_no_children(), or at any time.
bool may_have_children();
bool has_had_children();
void note_opened(int fd);

}  // namespace hkc::history::descriptors
