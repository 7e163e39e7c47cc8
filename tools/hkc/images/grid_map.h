// A launch's CTAs, drawn as text.
#pragma once

#include <string>
#include <vector>

#include "src/image/device_summary.h"

namespace hkc::cli {

// Rows of '#' (finished), '>' (in flight) and '.' (unstarted) in the order of linear CTA ids, then a legend.
// A large grid has several CTAs to a character. Nothing if the launch has no map.
std::vector<std::string> draw_grid(const image::Launch& launch);

}  // namespace hkc::cli
