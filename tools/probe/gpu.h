// The probe's use of the driver, which it reaches as any program would. Each call fail()s with what went
// wrong.
#pragma once

#include <cstdint>
#include <string>

namespace hkc::probe {

// Thrown if a kernel's results are wrong, or it faults.
struct WrongResult {
  std::string what;
};

// The driver's version and file. Needs no GPU.
std::string describe_driver();
std::string describe_gpus();
// What failed trials are recorded under.
std::string describe_machine();
// That both ways of looking an entry point up end in libhkc.so. Needs no GPU.
void check_hooks();

// Fills device memory anew, and queues a kernel that takes about `milliseconds`, a short one and a copy.
// Returns once the first runs. With 0 it is not timed first, and has a fixed length.
void launch(const std::string& kernel, uint32_t ctas_per_multiprocessor, uint32_t milliseconds);
// Waits for that work, and checks its results and the memory.
void finish();

// Has the driver move this process off the GPU, and back.
void leave_gpu_and_return();
// After that, ending on the GPU is reported to hang some hosts. So this leaves the GPU again and exits, or
// else waits for ever.
void end_if_restored();

}  // namespace hkc::probe
