// The GPU side of a checkpoint. One thread calls these, in the order freeze, lock, suspend, resume, thaw; a
// restarted process joins at resume. A process that has not initialised CUDA only freezes and thaws.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/image/device_summary.h"

struct CUctx_st;

namespace hkc::cuda {

// `callback` runs inside the app's first cuInit of each process, before the driver's.
void on_first_use(void (*callback)());

// Why a checkpoint would be refused now. Never waits for the device.
std::vector<Error> blockers();

// Keeps app threads out of the driver and brings the device to rest. On an error the app runs on
// already; otherwise thaw() must follow, unless the process is about to exit.
Result<image::DeviceSummary> freeze(std::chrono::milliseconds timeout);

// freeze() can't see the last work of other threads' default streams, and leaves it to the driver's lock.
// Whoever reads device memory before lock() waits for that work with this. It fail()s on an error.
void await_idle();

// One for each GPU that has any.
std::map<int, CUctx_st*> any_contexts();

// Bytes of host memory that will be left once the driver has taken its copy, or why it can't take one.
Result<uint64_t> spare_host_memory();

// An address in the driver's library; null if the process has not initialised CUDA.
const void* driver_code();

// Has the driver keep all calls waiting. After an error the app can run on.
Status lock();
bool is_locked();

// Has the driver move all device state into host memory. After an error, recover() must follow.
Status suspend();

// Unlocks the driver, and tries out the device. An error means that the app must not run on.
Status recover();

// Takes the device back. After a restart, `gpu_map` is what placement::reserve_gpus() returned.
// An error means that the driver will not run this process again, unless it is_still_suspended().
Status resume(const std::string& gpu_map = {});
bool is_still_suspended();

// Whether resume() has given this process contexts that it has not suspended since, and still can.
bool has_restored_context();

// Submits the frozen work again, and lets app threads back in.
void thaw();

struct RunningKernel {
  std::string kernel;  // Mangled.
  std::string freeze;  // "inflight", "cta" or "drain".
  std::string reason;  // Why it is not "inflight".
  uint64_t ctas = 0;
  std::optional<image::Launch> last_frozen;  // Its progress when it was last frozen.
  std::chrono::milliseconds age{0};          // Since it was launched.
};

struct Activity {
  std::vector<RunningKernel> kernels;
  uint64_t device_bytes = 0;
};

// For `hkc status`. With `count_ctas`, running kernels are frozen for a moment, to learn their progress.
Activity activity(bool count_ctas);

}  // namespace hkc::cuda
