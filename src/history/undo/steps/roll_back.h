// Takes back what a restart did to the files, when it has failed before the program ran.
#pragma once

#include "src/history/undo/steps/turn.h"

namespace hkc::history {

// Reverses the steps of the undos that were recorded from `since` on, and cancels their records. It does
// nothing if the program has changed a file since. It needs no more room than the undo set free, and may be
// interrupted at any point. It fails by fail(), once it has put back all that it can. It returns
// whether there was anything to reverse.
bool roll_back(Turn& turn, Position since);

}  // namespace hkc::history
