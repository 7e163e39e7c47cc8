// The headings under which `hkc run --help` and the man page list that command's flags.
#pragma once

#include <vector>

#include "src/usage/tool.h"

namespace hkc::cli {

// Gives each option its group and orders them, the common ones first. A flag that no group names comes last,
// so a new setting needs no entry here to be shown.
void sort_into_groups(std::vector<Option>& options);

}  // namespace hkc::cli
