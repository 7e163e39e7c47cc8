#pragma once

#include "src/host/refusal.h"

namespace hkc::host {

// False if the process has a child, even one that has ended, whose status a restart would lose. No malloc.
bool check_no_children(Refusal& refusal);

}  // namespace hkc::host
