// The driver calls that a vote adds on the program's threads. Each waits at the gate, as the program's do.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "ptx-inject/rewrite.h"
#include "src/driver/driver.h"

namespace hkc::voting {

// Waits until all work has finished, in a way that lets a checkpoint freeze it meanwhile. Returns
// CUDA_ERROR_NOT_READY if the time is up, and a context's fault if it has one.
CUresult await_rest(std::optional<std::chrono::milliseconds> patience);

// `call` has allocated. New device memory holds whatever was there before, which would differ between runs,
// so this fills it with zeros. It fail()s on an error.
void clear_new_memory(const driver::Call& call);

// Where kernels have their parameters. The driver is asked once for each.
class KernelParameters {
 public:
  // It may be a CUkernel too.
  std::vector<ptx::Parameter> of(CUfunction function);
  // Code has been unloaded, so handles may come to mean other kernels.
  void forget();

 private:
  std::map<CUfunction, std::vector<ptx::Parameter>> known_;  // Under the DeviceLock.
};

}  // namespace hkc::voting
