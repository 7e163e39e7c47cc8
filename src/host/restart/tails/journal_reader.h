#pragma once

#include <span>
#include <string>
#include <vector>

#include "src/host/records/files.h"

namespace hkc::host::files {

// Each file that was entered after the mark, as it first was. The journal is the first of
// `paths` that is this user's alone.
std::vector<File> read_journal(std::span<const std::string> paths, const JournalMark& mark);

}  // namespace hkc::host::files
