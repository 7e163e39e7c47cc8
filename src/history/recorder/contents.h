// Protects changes to a file's bytes and attributes.
#pragma once

#include <array>
#include <cstdint>

#include "src/history/recorder/pending.h"
#include "src/history/recorder/session.h"
#include "src/history/recorder/state/descriptors.h"

namespace hkc::history {

// The fast path. False if the change needs a Session.
bool protect_from_cache(Pending& pending);

void protect_write(Session& session, Pending& pending);
// Also for an open, once the file is known to exist.
void protect_contents(Session& session, Pending& pending);

// Counts a change that has ended in its tally.
void tally_result(Pending& pending, long result);
// Gives its hold to the mapping or descriptor that it has made.
void pass_hold_on(Pending& pending, long result);
// It no longer counts as under way.
void release(Pending& pending);
void hold_tally(Pending& pending, Tally& tally, uint64_t in_flight = 1);

// The Use bit of a descriptor with these flags; 0 if it is only for reading.
uint8_t use_of(int flags);

// The launcher's standard output and error, by inode. A job script may write to them between the job's
// writes, so those are tallied in runs, as appends are.
inline constinit std::array<uint64_t, 2> stream_inodes{};

}  // namespace hkc::history
