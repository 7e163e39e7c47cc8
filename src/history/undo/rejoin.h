// A restart has cut a file back, another process has appended to it since, and now a later image needs what
// was cut off. Those bytes can't have their old place, so they go to the file's end.
#pragma once

#include "src/history/undo/tree.h"

namespace hkc::history {

struct Rejoined {
  std::vector<OwnRun> ahead;   // What the job has appended beyond the image.
  bool may_hold_both = false;  // A run in between has appended something else, or may have.
};

// Plans to append those of the bytes that no run has appended again. The file's overlay must have them all.
Rejoined rejoin(Inode& file);

}  // namespace hkc::history
