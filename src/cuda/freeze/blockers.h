// What the driver can't checkpoint.
#pragma once

#include <vector>

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Each of these refuses every checkpoint from now on.
void note_ipc(AppFacts& app, std::string_view how);
void note_nccl(AppFacts& app);
void note_managed_variable(AppFacts& app, const std::string& name);
void note_managed_pool(AppFacts& app);
void note_unsupported_call(AppFacts& app, const char* name, std::string advice);

// What is wrong with the driver or its setting-up. It calls the driver, and needs cuInit.
std::vector<Error> driver_blockers();

std::vector<Error> current_blockers(const DeviceLock& lock);

}  // namespace hkc::cuda
