// Protects changes to names: making, deleting and renaming.
#pragma once

#include "src/history/recorder/pending.h"
#include "src/history/recorder/session.h"

namespace hkc::history {

// For every open that may write or create.
void protect_open(Session& session, Pending& pending);
void protect_create(Session& session, Pending& pending);
void protect_remove(Session& session, Pending& pending);
void protect_rename(Session& session, Pending& pending);

// These are for a change that has frames.

// An open has succeeded.
void note_new_file(const Pending& pending, int fd);
// Otherwise: cancels the frames, or takes note of the name that was made.
void finish_name_change(Session& session, Pending& pending, long result);

}  // namespace hkc::history
