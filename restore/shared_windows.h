// Gives the ranks that shared an MPI window's memory one new file for it. See
// src/host/records/shared_windows.h.
#pragma once

#include "restore/rank.h"
#include "src/host/restart/restorer.h"

namespace hkc::restore {

// Every rank calls this, and all get the same answer. It fails if ranks that shared a window are now apart.
Status share_windows_again(Rank& rank, host::files::Restorer& files);

}  // namespace hkc::restore
