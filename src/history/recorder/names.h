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

// For a change that has frames. It cancels them, or takes note of the file that was made.
void finish_name_change(Session& session, Pending& pending, long result);

}  // namespace hkc::history
