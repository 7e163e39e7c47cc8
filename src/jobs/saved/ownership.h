// Whether an image is that of the command that asks to go on with it.
#pragma once

#include <string>

#include "src/base/error.h"
#include "src/image/reader.h"
#include "src/jobs/invocation.h"

namespace hkc::jobs {

// The error shows both commands.
Status check_claim(const Claimant& claimant, const image::Reader& image);

// Says which of the job's programs have changed on disk. A restart runs the old ones all the same.
void warn_of_changed_programs(const image::Manifest& manifest, const std::string& image_folder);

}  // namespace hkc::jobs
