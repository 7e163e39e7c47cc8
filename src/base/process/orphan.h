// Starts one of hkc's helpers from inside the app, as no child of the app's and no part of its job.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc {

// The helper has all signals blocked, the launcher's stderr, and only this environment, so no preload. An app
// that is pid 1 or a subreaper adopts it.
Status start_orphan(const std::vector<std::string>& words, const std::vector<std::string>& environment = {});

}  // namespace hkc
