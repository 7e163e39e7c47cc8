// What votes have said of images, for `hkc list`: the lines of .JOB.votes in HKC_DIR.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "src/base/settings/settings.h"

namespace hkc::jobs {

enum class Verdict { confirmed, outvoted };
const char* name_of(Verdict verdict);

Status note_verdict(const Settings& settings, const std::string& run, uint64_t sequence, Verdict verdict);

// Of all jobs in `folder`, by run and sequence number. What can't be read is left out.
std::map<std::pair<std::string, uint64_t>, Verdict> read_verdicts(const std::string& folder);

}  // namespace hkc::jobs
