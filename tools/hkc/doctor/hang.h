// What `hkc doctor` says, and keeps, when one of its processes hangs.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc::doctor {

struct StuckProcess {
  pid_t pid = 0;
  std::string output;
};

// Names the driver's call, if one of the outputs ends inside one. Writes the threads, mappings and
// descriptors of these processes and their descendants to a file in `folder`.
Error describe_hang(const std::vector<StuckProcess>& processes, std::chrono::milliseconds patience,
                    const std::string& folder);

}  // namespace hkc::doctor
