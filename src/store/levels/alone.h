// The levels of a program without MPI. It has no proxy, so hkc-flush copies its images to HKC_DIR: a process
// that is not its child, and so neither blocks a checkpoint nor enters one, and that outlives it.
#pragma once

#include <cstdint>
#include <string>

#include "src/base/settings/settings.h"
#include "src/image/writer.h"

namespace hkc::store {

// An error if a level needs other ranks.
Status check_levels_alone(const Settings& settings);

// write_folder(), for image number `sequence`. Where hkc-flush can't be used, an image that is due at the
// shared level is written there directly.
Result<std::string> write_folder_alone(const Settings& settings, const std::string& stem,
                                       const std::string& run, uint64_t sequence, bool exiting);

// After an image is safe: notes it in HKC_DIR, and starts a flush if one is due. Only warns if it can't.
// `origin` is as for hand_over(). With `exiting`, it may run while threads are stopped.
void pass_on_alone(const Settings& settings, const image::Manifest& manifest, const image::Written& written,
                   const std::string& origin, bool exiting);

}  // namespace hkc::store
