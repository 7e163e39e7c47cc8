// The cuCheckpointProcess calls, for the calling process only.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/machine/attachment.h"
#include "softgpu/driver/machine/device_mappings.h"
#include "softgpu/driver/machine/threads.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/meter.h"
#include "softgpu/driver/work/scheduler.h"
#include "src/base/error.h"

namespace softgpu::driver {
namespace {

constexpr uint64_t kFirstCheckpointVersion = 12080;
constexpr uint64_t kFirstRemapVersion = 13000;

// NVIDIA's driver finds its process through /proc, so a pid namespace needs a /proc of its own.
void check_is_this_process(int pid) {
  require(pid > 0);
  if (pid != getpid()) refuse(CUDA_ERROR_NOT_SUPPORTED, "a process can only checkpoint itself");
  char link[16] = {};
  if (readlink("/proc/self", link, sizeof link - 1) < 0 || std::to_string(pid) != link) {
    refuse(CUDA_ERROR_OPERATING_SYSTEM, "/proc does not belong to this process's pid namespace");
  }
}

void begin_call(int pid) {
  request_release();
  wake_device();
  require(controls().machine.driver_version >= kFirstCheckpointVersion, CUDA_ERROR_NOT_SUPPORTED);
  require(gate().initialised, CUDA_ERROR_NOT_INITIALIZED);
  check_is_this_process(pid);
}

// There is no way back from an error in `step`.
void change_state(CUprocessState next, const std::function<void()>& step) {
  try {
    step();
    gate().state = next;
  } catch (const std::exception&) {
    gate().state = CU_PROCESS_STATE_FAILED;
    announce();
    throw;
  }
}

void check_can_be_saved() {
  check_attachment();
  if (anything_exported())
    refuse(CUDA_ERROR_NOT_SUPPORTED, "can't checkpoint memory or events that are exported");
  for (const auto& [base, allocation] : allocations()) {
    if (allocation.kind == MemoryKind::kManaged)
      refuse(CUDA_ERROR_NOT_SUPPORTED, "can't checkpoint managed memory");
  }
  for (const Context* context : active_contexts()) context->check();
}

bool same(const CUuuid& one, const CUuuid& other) { return std::ranges::equal(one.bytes, other.bytes); }

// The UUID that each device is to have.
std::vector<CUuuid> destinations(const CUcheckpointRestoreArgs* arguments) {
  std::span<const CUcheckpointGpuPair> pairs;
  if (arguments != nullptr && arguments->gpuPairsCount != 0) {
    require(controls().machine.driver_version >= kFirstRemapVersion, CUDA_ERROR_NOT_SUPPORTED);
    pairs = {&given(arguments->gpuPairs), arguments->gpuPairsCount};
  }
  std::vector<CUuuid> uuids;
  for (const Device& device : devices()) {
    const auto pair =
        std::ranges::find_if(pairs, [&](const auto& each) { return same(each.oldUuid, device.uuid); });
    if (!pairs.empty() && pair == pairs.end())
      refuse(CUDA_ERROR_INVALID_VALUE, "the map must list every GPU");
    const CUuuid uuid = pairs.empty() ? device.uuid : pair->newUuid;
    if (std::ranges::any_of(uuids, [&](const CUuuid& taken) { return same(taken, uuid); })) {
      refuse(CUDA_ERROR_INVALID_VALUE, "the map puts two GPUs onto one");
    }
    uuids.push_back(uuid);
  }
  return uuids;
}

void check_suits(const Machine& machine, const std::vector<CUuuid>& uuids) {
  const Machine& old = controls().machine;
  if (machine.driver_version != old.driver_version) {
    refuse(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "can't restore under another driver version");
  }
  if (machine.sm != old.sm || machine.name != old.name) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "can't restore onto another type of GPU");
  }
  for (const Device& device : devices()) {
    bool present = false;
    for (uint64_t other = 0; other < machine.devices; ++other)
      present |= same(machine.uuid(other), uuids[device.ordinal]);
    if (!present)
      refuse(CUDA_ERROR_INVALID_DEVICE, "can't restore onto a GPU that this machine does not have");
    if (device.used_bytes > machine.room_on(uuids[device.ordinal]))
      refuse(CUDA_ERROR_OUT_OF_MEMORY, "too little device memory to restore");
  }
}

void restore_onto(const std::vector<CUuuid>& uuids) {
  const bool restarted = probe_channels();
  // A fault that came back in every restart could never be recovered from.
  if (restarted) controls().fault_at.reset();
  const Machine machine = read_machine();
  check_suits(machine, uuids);
  controls().machine = machine;
  for (Device& device : devices()) {
    device.uuid = uuids[device.ordinal];
    device.upload_ends = device.download_ends = {};
  }
  attach_devices();
  Storage::move_all_to_device();
}

// For SOFTGPU_RESTORED_DIR: a file that exists for as long as the process has a restored context.
class RestoredMark {
 public:
  void set() {
    if (controls().restored_folder.empty()) return;
    path_ = fmt::format("{}/{}-XXXXXX", controls().restored_folder, getpid());
    const hkc::Fd file(mkostemp(path_.data(), O_CLOEXEC));
    if (!file) refuse(CUDA_ERROR_OPERATING_SYSTEM, "SOFTGPU_RESTORED_DIR: can't make " + path_);
    hkc::write_all(file.get(), fmt::format("{}\n", program_invocation_short_name)).value();
  }
  void clear() {
    if (!path_.empty()) unlink(std::exchange(path_, "").c_str());
  }

 private:
  std::string path_;
};

void lock_process(const CUcheckpointLockArgs* arguments) {
  if (controls().mps) refuse(CUDA_ERROR_NOT_SUPPORTED, "can't checkpoint a client of MPS");
  Deadline deadline;
  if (arguments != nullptr && arguments->timeoutMs != 0) {
    deadline = Clock::now() + std::chrono::milliseconds(arguments->timeoutMs);
  }
  release_hold();
  gate().closing = true;
  const bool at_rest = wait_until([] { return gate().calls_inside == 0 && busy_queues().empty(); }, deadline);
  gate().closing = false;
  if (at_rest) gate().state = CU_PROCESS_STATE_LOCKED;
  announce();
  require(at_rest, CUDA_ERROR_NOT_READY);
  take_process_locks();
  report_since_hold();
}

// The state goes on saying "locked", as if nothing had happened.
void fail_half_way_if_asked() {
  using Loss = CheckpointStyle::Loss;
  const Loss loss = controls().checkpoint.loss;
  if (loss == Loss::kMemory) close_gpu();
  if (loss == Loss::kMappings) unmap_devices();
  require(loss == Loss::kNone, CUDA_ERROR_UNKNOWN);
}

void serve(int pid, CUprocessState needed, const std::function<void()>& body) {
  on_restore_thread([&] {
    begin_call(pid);
    require(gate().state == needed && !gate().closing, CUDA_ERROR_ILLEGAL_STATE);
    body();
  });
}

}  // namespace

SOFTGPU_OPEN_CALL(cuCheckpointProcessGetState, 12080, int pid, CUprocessState* state) {
  begin_call(pid);
  given(state) = gate().state;
}

SOFTGPU_OPEN_CALL(cuCheckpointProcessLock, 12080, int pid, CUcheckpointLockArgs* arguments) {
  serve(pid, CU_PROCESS_STATE_RUNNING, [&] { lock_process(arguments); });
}

SOFTGPU_OPEN_CALL(cuCheckpointProcessCheckpoint, 12080, int pid, CUcheckpointCheckpointArgs*) {
  serve(pid, CU_PROCESS_STATE_LOCKED, [] {
    fail_half_way_if_asked();
    change_state(CU_PROCESS_STATE_CHECKPOINTED, [] {
      check_can_be_saved();
      Storage::move_all_to_host();
      immortal<RestoredMark>().clear();
      detach_devices();
    });
  });
}

SOFTGPU_OPEN_CALL(cuCheckpointProcessRestore, 12080, int pid, CUcheckpointRestoreArgs* arguments) {
  serve(pid, CU_PROCESS_STATE_CHECKPOINTED, [&] {
    const std::vector<CUuuid> uuids = destinations(arguments);
    change_state(CU_PROCESS_STATE_LOCKED, [&] {
      restore_onto(uuids);
      check_process_locks();
      immortal<RestoredMark>().set();
    });
  });
}

SOFTGPU_OPEN_CALL(cuCheckpointProcessUnlock, 12080, int pid, CUcheckpointUnlockArgs*) {
  serve(pid, CU_PROCESS_STATE_LOCKED, [] {
    change_state(CU_PROCESS_STATE_RUNNING, release_process_locks);
    set_next_hold();
    announce();
  });
}

}  // namespace softgpu::driver
