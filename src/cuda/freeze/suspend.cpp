// Device state through the driver's own checkpoint calls.
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "src/base/process/memory.h"
#include "src/cuda/backends/backends.h"
#include "src/cuda/device.h"
#include "src/cuda/own_calls.h"
#include "src/cuda/registry/device_lock.h"
#include "src/driver/gpus.h"
#include "src/driver/logged_call.h"

namespace hkc::cuda {
namespace {

// The driver also saves what it keeps on the GPU for itself: code, local memory and the like. It has been
// seen to take 519 MB of host memory to save 64 MB.
constexpr uint64_t kUnseenBytesOfAContext = 512 << 20;
constexpr uint64_t kBytesForTheDriversWork = 64 << 20;

// Only the thread that has frozen the device changes these.
bool process_is_locked = false;
bool checkpoint_has_failed = false;       // And nothing has shown since that the driver works.
pid_t process_with_restored_context = 0;  // A forked child has none.

struct GpuUse {
  std::vector<CUcontext> contexts;
  uint64_t allocated = 0;  // By the app, as far as we know.

  // What is in use of the whole GPU, by other processes too, is the most that the driver can have to save.
  uint64_t unseen_bytes() const {
    size_t free = 0;
    size_t total = 0;
    const CUresult result =
        call_in(contexts[0], [&] { return HKC_LOGGED_CU(cuMemGetInfo_v2, &free, &total); });
    const uint64_t used = result == CUDA_SUCCESS ? total - free : UINT64_MAX;
    return std::min(used - std::min(used, allocated), kUnseenBytesOfAContext * contexts.size());
  }
};

uint64_t host_bytes_for_the_driver() {
  std::map<CUdevice, GpuUse> gpus;
  uint64_t bytes = kBytesForTheDriversWork;
  {
    const DeviceLock lock;
    if (!lock.app().is_initialised) return 0;
    for (const auto& context : lock.registry().contexts()) {
      if (!context->is_closing()) gpus[context->gpu()].contexts.push_back(context->handle());
    }
    for (auto& [gpu, use] : gpus) use.allocated = lock.allocations().device_bytes(gpu);
    bytes += lock.allocations().device_bytes();
    for (const auto& [address, allocation] : lock.allocations().all()) {
      if (memory_backend().saves(address)) bytes -= allocation.bytes;
    }
  }
  for (const auto& [gpu, use] : gpus) bytes += use.unseen_bytes();
  return bytes;
}

std::vector<CUcheckpointGpuPair> parse_gpu_map(std::string_view map) {
  std::vector<CUcheckpointGpuPair> pairs;
  while (!map.empty()) {
    const std::string_view pair = map.substr(0, map.find(','));
    const size_t equals = pair.find('=');
    pairs.push_back(
        {driver::parse_uuid(pair.substr(0, equals)), driver::parse_uuid(pair.substr(equals + 1))});
    map.remove_prefix(std::min(pair.size() + 1, map.size()));
  }
  return pairs;
}

unsigned milliseconds_for_lock() {
  const DeviceLock lock;
  const auto left =
      std::chrono::duration_cast<std::chrono::milliseconds>(lock.freeze().deadline() - Clock::now());
  return std::clamp<int64_t>(left.count(), 1000, UINT32_MAX);
}

void unlock_process() {
  CUcheckpointUnlockArgs arguments{};
  driver::check(HKC_LOGGED_CU(cuCheckpointProcessUnlock, getpid(), &arguments),
                "the driver can't unlock the GPU");
  process_is_locked = false;
}

void require_process_state(CUprocessState wanted) {
  CUprocessState state = CU_PROCESS_STATE_FAILED;
  driver::check(HKC_LOGGED_CU(cuCheckpointProcessGetState, getpid(), &state),
                "the driver can't tell the process's state");
  if (state != wanted) fail(error("the driver has given the process up"));
}

// Waits for each context, and reads from each allocation that the driver was to save.
void probe_contexts() {
  std::map<CUcontext, std::vector<CUdeviceptr>> starts;
  {
    const DeviceLock lock;
    for (const auto& context : lock.registry().contexts()) {
      if (!context->is_closing()) starts.try_emplace(context->handle());
    }
    for (const auto& [address, allocation] : lock.allocations().all()) {
      if (allocation.on_device() && !memory_backend().saves(address) && starts.contains(allocation.context))
        starts[allocation.context].push_back(address);
    }
  }
  const driver::LoggedCalls logged("cuMemcpyDtoH and cuCtxSynchronize");
  for (const auto& [context, addresses] : starts) {
    const InContext scope(context);
    driver::check(scope.result(), "a context is gone");
    char byte = 0;
    for (const CUdeviceptr address : addresses)
      driver::check(HKC_CU(cuMemcpyDtoH_v2)(&byte, address, 1), "device memory can't be read");
    driver::check(HKC_CU(cuCtxSynchronize)(), "a context does not work");
  }
}

void await_context(CUcontext context, Clock::time_point deadline) {
  const driver::LoggedCalls logged("cuCtxRecordEvent and cuEventQuery");
  CUevent idle = nullptr;
  CUresult result = call_in(context, [&] { return HKC_CU(cuEventCreate)(&idle, CU_EVENT_DISABLE_TIMING); });
  driver::check(result, "can't wait for the GPU");
  for (result = HKC_CU(cuCtxRecordEvent)(context, idle); result == CUDA_SUCCESS;) {
    result = HKC_CU(cuEventQuery)(idle);
    if (result != CUDA_ERROR_NOT_READY || Clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    result = CUDA_SUCCESS;
  }
  HKC_CU(cuEventDestroy_v2)(idle);
  if (result == CUDA_ERROR_NOT_READY) fail(error("the GPU did not come to rest").advise("raise HKC_TIMEOUT"));
  driver::check(result, "can't wait for the GPU");
}

}  // namespace

void await_idle() {
  std::vector<CUcontext> contexts;
  Clock::time_point deadline;
  {
    const DeviceLock lock;
    for (const auto& context : lock.registry().contexts()) contexts.push_back(context->handle());
    deadline = std::max(lock.freeze().deadline(), Clock::now() + std::chrono::seconds(1));
  }
  for (CUcontext context : contexts) await_context(context, deadline);
}

std::map<CUdevice, CUcontext> any_contexts() {
  const DeviceLock lock;
  std::map<CUdevice, CUcontext> contexts;
  for (const auto& context : lock.registry().contexts()) {
    if (!context->is_closing()) contexts.emplace(context->gpu(), context->handle());
  }
  return contexts;
}

const void* driver_code() {
  const DeviceLock lock;
  return lock.app().is_initialised ? driver::address(driver::Id::k_cuInit) : nullptr;
}

// The driver does not recover from running out of memory half-way.
Result<uint64_t> spare_host_memory() {
  const uint64_t needed = host_bytes_for_the_driver();
  const uint64_t available = available_memory();
  if (available >= needed) return available - needed;
  return error("the driver needs {} of host memory to save the GPU's, and {} is free", format_bytes(needed),
               format_bytes(available))
      .advise(memory_backend().advice_if_host_memory_is_short());
}

Status lock() {
  CUcheckpointLockArgs arguments{};
  arguments.timeoutMs = milliseconds_for_lock();
  const CUresult result = HKC_LOGGED_CU(cuCheckpointProcessLock, getpid(), &arguments);
  process_is_locked = result == CUDA_SUCCESS;
  if (process_is_locked) return {};
  const Error why = error("the driver can't lock the GPU: {}", driver::result_name(result));
  return result == CUDA_ERROR_NOT_READY ? why.advise("raise HKC_TIMEOUT") : why;
}

bool is_locked() { return process_is_locked; }

Status suspend() {
  CUcheckpointCheckpointArgs arguments{};
  const CUresult result = HKC_LOGGED_CU(cuCheckpointProcessCheckpoint, getpid(), &arguments);
  checkpoint_has_failed = result != CUDA_SUCCESS;
  if (checkpoint_has_failed)
    return error("the driver can't save the GPU's state: {}", driver::result_name(result));
  process_with_restored_context = 0;
  return {};
}

Status recover() {
  return attempt([] {
    require_process_state(CU_PROCESS_STATE_LOCKED);
    unlock_process();
    require_process_state(CU_PROCESS_STATE_RUNNING);
    probe_contexts();
    checkpoint_has_failed = false;
  });
}

Status resume(const std::string& gpu_map) {
  return attempt([&] {
    std::vector<CUcheckpointGpuPair> pairs = parse_gpu_map(gpu_map);
    CUcheckpointRestoreArgs restore{};
    restore.gpuPairs = pairs.empty() ? nullptr : pairs.data();
    restore.gpuPairsCount = pairs.size();
    driver::check(HKC_LOGGED_CU(cuCheckpointProcessRestore, getpid(), &restore),
                  "the driver can't give the GPU back");
    process_with_restored_context = getpid();
    unlock_process();
  });
}

bool is_still_suspended() {
  return static_cast<bool>(attempt([] { require_process_state(CU_PROCESS_STATE_CHECKPOINTED); }));
}

bool has_restored_context() { return process_with_restored_context == getpid() && !checkpoint_has_failed; }

}  // namespace hkc::cuda
