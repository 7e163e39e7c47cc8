#pragma once

#include <string>

#include "src/image/reader.h"
#include "src/store/sets.h"

namespace hkc::cli {

// Pure ASCII, whatever bytes the names hold.
std::string image_as_json(const image::Reader& image, const store::ListedSet& set);

}  // namespace hkc::cli
