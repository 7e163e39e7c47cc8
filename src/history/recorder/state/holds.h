// This process's holds (format/records.h), and the mappings and descriptors that keep them.
//
// Any thread may call these at any time. Whatever they lose track of makes a hold last longer, never shorter.
#pragma once

#include <cstdint>

#include "src/history/format/records.h"

namespace hkc::history::holds {

void take(Hold& hold);
void release(Hold& hold);

// These pass a hold that has been taken on to what the call has made.
void keep_for_mapping(Hold& hold, uint64_t start, uint64_t size);
// `modified_ns` is the file's time. If it has another at the close, the hold is never released.
void keep_for_descriptor(Hold& hold, int fd, bool survives_exec, int64_t modified_ns);

// These come before their calls.
void note_unmapping(uint64_t start, uint64_t size);
void note_remapping(uint64_t start, uint64_t size);
void note_closing(int fd);
void note_duplicating(int fd);
// The process itself gives the file a new time, so that is no sign of a write.
void note_setting_time(const Hold& hold);

// A child gets the descriptors that survive an exec. After a fork it has everything.
void share_with_child();
void share_after_fork();
// The process goes on, but no longer looks after these holds.
void let_go();
// The same where their memory may be missing.
void forget();

bool are_kept();
bool is_kept_by(int fd);
// Promises that the process will be dead by then, or else will have called this again. 0 promises nothing.
void lease_until(int64_t time_ns);

}  // namespace hkc::history::holds
