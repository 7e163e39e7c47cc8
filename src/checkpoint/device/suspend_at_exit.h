// HKC_SUSPEND_AT_EXIT. Ending a process whose context the driver has restored is reported to hang some hosts,
// unless the process is suspended first (NVIDIA's cuda-checkpoint, issue 53). So such a process is suspended
// at the start of exit(), before the CUDA runtime's exit handler can destroy the context, and ends there.
#pragma once

namespace hkc::checkpoint {

// On the main thread, before main. `end_checkpoints` waits for one that is in progress, and refuses any more.
void prepare_suspend_at_exit(void (*end_checkpoints)());
// On the checkpoint thread, each time that the driver has given the device back.
void arm_suspend_at_exit();

}  // namespace hkc::checkpoint
