#include "src/cuda/freeze/blockers.h"

#include "src/audit/journal.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

constexpr int kFirstVersionThatCheckpoints = 12080;

bool uses_mps() {
  for (CUdevice gpu = 0; gpu < driver::gpu_count(); ++gpu) {
    int enabled = 0;
    if (HKC_CU(cuDeviceGetAttribute)(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, gpu) == CUDA_SUCCESS &&
        enabled != 0) {
      return true;
    }
  }
  return false;
}

Error ipc_blocker(std::string_view how) {
  return error(
             "the program shares the GPU with another process by IPC ({}), which the driver can't checkpoint",
             how)
      .advise("run it without CUDA IPC");
}

}  // namespace

void note_ipc(AppFacts& app, std::string_view how) { app.lasting_blockers.emplace("ipc", ipc_blocker(how)); }

void note_unsupported_call(AppFacts& app, const char* name, std::string advice) {
  app.lasting_blockers.emplace(
      name, error("the program has called {}, whose effects hkc can't save", name).advise(std::move(advice)));
}

void note_nccl(AppFacts& app) {
  app.lasting_blockers.emplace(
      "nccl",
      error("the program uses NCCL, with which the driver's checkpoint hangs").advise("run it without NCCL"));
}

void note_managed_variable(AppFacts& app, const std::string& name) {
  app.lasting_blockers.emplace(
      "managed variable",
      error("the program has a __managed__ variable, {}, which the driver can't checkpoint", demangle(name))
          .advise("make it a __device__ variable, or allocate it and use HKC_MANAGED=host"));
}

void note_managed_pool(AppFacts& app) {
  app.lasting_blockers.emplace(
      "managed pool",
      error("the program allocates from a pool of managed memory, which the driver can't checkpoint")
          .advise("use an ordinary pool, or cudaMallocManaged with HKC_MANAGED=host"));
}

std::vector<Error> driver_blockers() {
  std::vector<Error> found;
  const Status asked = attempt([&] {
    if (driver::version() < kFirstVersionThatCheckpoints ||
        !driver::has(driver::Id::k_cuCheckpointProcessLock)) {
      found.push_back(
          error("the driver (CUDA {}) is too old to checkpoint", driver::format_version(driver::version()))
              .advise("use driver 570 or later"));
    }
    if (uses_mps()) {
      found.push_back(error("the GPU is shared through MPS, which the driver can't checkpoint")
                          .advise("run without MPS"));
    }
  });
  if (!asked) found.push_back(asked.error());
  return found;
}

std::vector<Error> current_blockers(const DeviceLock& lock) {
  const AppFacts& app = lock.app();
  std::vector<Error> found;
  found.reserve(app.lasting_blockers.size());
  for (const auto& [what, why] : app.lasting_blockers) found.push_back(why);
  if (audit::active()) {
    found.push_back(error("this run is an audit, and the driver can't checkpoint a process that has CUPTI")
                        .advise("use hkc run for a run that is to be saved"));
  } else if (app.uses_cupti) {
    found.push_back(error("the program has started CUPTI, whose state the driver is not known to save")
                        .advise("run it without a profiler, such as torch.profiler or nsys"));
  }
  bool managed = false;
  bool shared = false;
  for (const auto& [address, allocation] : lock.allocations().all()) {
    managed = managed || allocation.memory == Memory::managed;
    shared = shared || allocation.memory == Memory::imported || allocation.exported;
  }
  if (managed) {
    found.push_back(error("the program uses managed memory, which the driver can't checkpoint")
                        .advise("start it with HKC_MANAGED=host, which serves that from pinned memory"));
  }
  if (shared) found.push_back(ipc_blocker("IPC memory"));
  for (const auto& context : lock.registry().contexts()) {
    if (context->fault() == CUDA_SUCCESS) continue;
    found.push_back(error("GPU {} has had a fault ({}), and its state can't be trusted", context->gpu(),
                          driver::result_name(context->fault()))
                        .advise("restart from the last image"));
  }
  return found;
}

}  // namespace hkc::cuda
