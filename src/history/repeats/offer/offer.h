// hkc-restart's side of repeated appends; see ../table.h.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc::history {

// Bytes that the job appended after its checkpoint, and that stay in the file. A path that ends with a
// slash is a folder that it made, and that stays because others have put files there.
struct OwnAppend {
  std::string path;
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t writer = 0;  // The same for all ranges of one process.
  // The process died during this write. Others may have come before it, and it may not have been made.
  bool was_in_flight = false;
};

using MapPath = std::function<std::string(std::string_view)>;

// Call it after each undo to `epoch` of the history in `folder`, even with no ranges. The ranges are
// remembered for later restarts.
Status offer_repeats(const std::string& folder, uint64_t epoch, const std::vector<OwnAppend>& ranges,
                     const MapPath& map_path);

}  // namespace hkc::history
