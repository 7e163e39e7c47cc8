// Makes the disk match a Tree. Each step is first recorded in the history, as the job's changes are, so the
// steps can be rolled back (roll_back.h), and a later walk can take them back like any others.
#pragma once

#include "src/history/undo/changes.h"
#include "src/history/undo/steps/turn.h"

namespace hkc::history {

// What is taken out of the job's files goes to `aside_folder`. It fails by fail(), with EAGAIN if a file has
// changed since the Tree read it.
void carry_out(const Changes& changes, Turn& turn, const std::string& aside_folder);

}  // namespace hkc::history
