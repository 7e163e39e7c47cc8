// What the driver can't checkpoint. All of these need the lock.
#pragma once

#include <vector>

#include "src/base/error.h"

namespace hkc::cuda {

Error ipc_blocker(std::string_view how);
void note_nccl();
void note_managed_variable(const std::string& name);
void note_managed_pool();

// What is wrong with the driver or its setting-up. Needs cuInit, and no lock.
std::vector<Error> driver_blockers();

std::vector<Error> current_blockers();

}  // namespace hkc::cuda
