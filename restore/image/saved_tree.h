// An image's records of a job with several processes, read and checked.
#pragma once

#include <optional>
#include <vector>

#include "restore/image/saved_process.h"
#include "src/host/records/tree.h"
#include "src/host/stopped/tree/births.h"

namespace hkc::restore {

struct SavedTree {
  // Nothing for an image of one process. It fail()s on an error.
  static std::optional<SavedTree> read(const image::Reader& reader);

  // How many processes take part in the start; see tree/start_line.h.
  size_t starters() const;

  host::Tree record;
  std::vector<host::tree::Birth> births;
  std::vector<SavedProcess> processes;  // By member. Empty for one that does not live.
};

}  // namespace hkc::restore
