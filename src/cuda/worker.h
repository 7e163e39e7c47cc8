// The thread that watches the device when somebody depends on it, submits held work, and recovers stopped
// streams. Any of its driver calls may block, which is why the checkpoint thread makes none of them.
#pragma once

namespace hkc::cuda {

// Under the lock. Does nothing the second time.
void start_worker();

}  // namespace hkc::cuda
