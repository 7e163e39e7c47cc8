// Starts hkc-flush, which copies the images of a program without MPI from its node to HKC_DIR. That process
// is not the program's child, so it neither blocks a checkpoint nor becomes part of one, and it outlives the
// program.
#pragma once

#include <string>

#include "src/base/error.h"
#include "src/store/publication.h"

namespace hkc::store {

// False if hkc-flush is not installed, or if this process adopts orphans and so would get it as a child.
bool can_start_flush_process();

// `run` is the run's UUID. Returns once hkc-flush has started.
Status start_flush_process(const Publication& publication, const std::string& run);

}  // namespace hkc::store
