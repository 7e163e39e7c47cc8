#pragma once

#include "src/host/stopped/common/refusal.h"

namespace hkc::host {

// False if the process has a child, even one that has ended, whose status a restart would lose.
bool check_no_children(Refusal& refusal);

}  // namespace hkc::host
