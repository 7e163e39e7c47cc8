#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/softgpu/rig.h"
#include "tests/support/paths.h"

namespace softgpu::test {
namespace {

CUprocessState state() {
  CUprocessState result = {};
  EXPECT_OK(cuCheckpointProcessGetState(getpid(), &result));
  return result;
}

CUresult lock() { return cuCheckpointProcessLock(getpid(), nullptr); }
CUresult checkpoint() { return cuCheckpointProcessCheckpoint(getpid(), nullptr); }
CUresult restore() { return cuCheckpointProcessRestore(getpid(), nullptr); }
CUresult unlock() { return cuCheckpointProcessUnlock(getpid(), nullptr); }

void suspend() {
  EXPECT_OK(lock());
  EXPECT_OK(checkpoint());
}

void cycle() {
  suspend();
  EXPECT_OK(restore());
  EXPECT_OK(unlock());
}

// The descriptor that stands for a device, or -1.
int device_fd(const std::string& name = "nvidia0") {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (read_symlink(entry, ignored).string().find(name + " (deleted)") != std::string::npos)
      return std::stoi(entry.path().filename());
  }
  return -1;
}

// Where each mapping of a device starts.
std::vector<void*> windows(const std::string& name) {
  std::vector<void*> starts;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(name + " (deleted)"))
      starts.push_back(reinterpret_cast<void*>(std::stoull(line, nullptr, 16)));
  }
  return starts;
}

int* claim_page(void* address) {
  void* page =
      mmap(address, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  return page == address ? static_cast<int*>(page) : nullptr;
}

CUuuid uuid_with_seed(const char* seed) {
  const std::string said = in_new_process({{"SOFTGPU_UUID_SEED", seed}}, [] {
    CUuuid uuid = {};
    EXPECT_OK(cuInit(0));
    EXPECT_OK(cuDeviceGetUuid(&uuid, 0));
    EXPECT_TRUE(hkc::write_all(STDERR_FILENO, {uuid.bytes, sizeof uuid}));
  });
  CUuuid uuid = {};
  said.copy(uuid.bytes, sizeof uuid);
  return uuid;
}

// Suspends with 8 MiB in use, changes the machine, and expects `result` of the restore.
void restore_on(const std::string& machine, CUresult result, CUcheckpointRestoreArgs arguments = {}) {
  SCOPED_TRACE(machine);
  const hkc::test::TempDir folder;
  hkc::write_file(folder / "machine", "").value();
  on_device({{"SOFTGPU_MACHINE", folder / "machine"}}, [&] {
    CUdeviceptr large = 0;
    EXPECT_OK(cuMemAlloc(&large, 8 << 20));
    suspend();
    hkc::write_file(folder / "machine", machine).value();
    EXPECT_EQ(cuCheckpointProcessRestore(getpid(), &arguments), result);
    EXPECT_EQ(state(), result == CUDA_SUCCESS ? CU_PROCESS_STATE_LOCKED : CU_PROCESS_STATE_FAILED);
  });
}

TEST(SoftgpuCheckpoint, StatesComeInOrderAndMemorySurvives) {
  on_device({}, [] {
    const CUdeviceptr word = new_word(1);
    EXPECT_EQ(checkpoint(), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT_EQ(unlock(), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT_OK(lock());
    EXPECT_EQ(state(), CU_PROCESS_STATE_LOCKED);
    EXPECT_EQ(lock(), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT_EQ(restore(), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT_OK(checkpoint());
    EXPECT_EQ(state(), CU_PROCESS_STATE_CHECKPOINTED);
    EXPECT_EQ(device_fd(), -1);
    EXPECT_EQ(unlock(), CUDA_ERROR_ILLEGAL_STATE);
    EXPECT_OK(restore());
    EXPECT_EQ(state(), CU_PROCESS_STATE_LOCKED);
    EXPECT_OK(unlock());
    EXPECT_OK(append(word, 2));
    cycle();
    EXPECT_EQ(read_word(word), 12);
  });
}

TEST(SoftgpuCheckpoint, LeavesHolesAndMapsOverThem) {
  on_device({}, [] {
    const std::vector<void*> before = windows("nvidia0");
    ASSERT_EQ(before.size(), 23);
    suspend();
    EXPECT_EQ(windows("nvidia0").size(), 0);
    int* word = claim_page(before[5]);
    ASSERT_NE(word, nullptr);
    *word = 1;
    EXPECT_OK(restore());
    EXPECT_NE(*word, 1);
    EXPECT_EQ(windows("nvidia0"), before);
  });
}

TEST(SoftgpuCheckpoint, MayLeavePlaceholdersOrRefuseToOverwrite) {
  for (const std::string style : {"placeholders", "noreplace", "hint", "raw,noreplace"}) {
    on_device({{"SOFTGPU_CHECKPOINT", style}}, [&] {
      void* window = windows("nvidia0").at(5);
      cycle();
      suspend();
      const bool claimed = claim_page(window) != nullptr;
      EXPECT_EQ(claimed, style != "placeholders");
      EXPECT_EQ(restore(), claimed ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS);
    });
  }
}

TEST(SoftgpuCheckpoint, LeavesRemnantsAndNeedsThemBack) {
  const std::function<int()> removals[] = {[] { return close(device_fd("nvidiactl")); },
                                           [] { return munmap(windows("nvidiactl").at(0), 1); }};
  for (const auto& remove : removals) {
    const std::string said = on_device({}, [&] {
      suspend();
      EXPECT_EQ(remove(), 0);
      EXPECT_EQ(restore(), CUDA_ERROR_OPERATING_SYSTEM);
    });
    EXPECT_NE(said.find("that the driver left is no longer where it was"), std::string::npos) << said;
  }
}

TEST(SoftgpuCheckpoint, NamesItsDevicesForAnOrdinaryUserToo) {
  in_new_process({}, [] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0) prctl(PR_SET_DUMPABLE, 1);
    EXPECT_OK(cuInit(0));
    const pid_t child = fork();
    if (child == 0)
      _exit(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && syscall(/*fsopen*/ 430, "tmpfs", 0) >= 0 ? 0 : 1);
    int cannot_mount = 0;
    waitpid(child, &cannot_mount, 0);
    EXPECT_EQ(windows(cannot_mount != 0 ? "nvidiactl" : " /dev/nvidiactl").size(), 1);
  });
}

TEST(SoftgpuCheckpoint, LocksBelongToAThreadId) {
  const auto unlock_elsewhere = [](CUresult expected) {
    EXPECT_OK(lock());
    std::thread([&] { EXPECT_EQ(unlock(), expected); }).join();
  };
  on_device({}, [&] { unlock_elsewhere(CUDA_SUCCESS); });
  on_device({{"SOFTGPU_CHECKPOINT", "same-thread"}}, [&] { unlock_elsewhere(CUDA_ERROR_OPERATING_SYSTEM); });
}

TEST(SoftgpuCheckpoint, LockWaitsForKernelsOrTimesOut) {
  on_device({}, [] {
    Blocker blocker;
    CUcheckpointLockArgs briefly{.timeoutMs = 5};
    EXPECT_EQ(cuCheckpointProcessLock(getpid(), &briefly), CUDA_ERROR_NOT_READY);
    EXPECT_EQ(cuStreamQuery(nullptr), CUDA_ERROR_NOT_READY);
    EXPECT_TRUE(blocker.blocks([] { EXPECT_OK(lock()); }));
  });
}

TEST(SoftgpuCheckpoint, OtherCallsWaitUntilUnlock) {
  on_device({}, [] {
    EXPECT_OK(lock());
    std::atomic<int> devices = 0;
    std::thread caller([&] {
      int found = 0;
      EXPECT_OK(cuDeviceGetCount(&found));
      devices = found;
    });
    pause_briefly();
    EXPECT_EQ(devices, 0);
    EXPECT_OK(unlock());
    caller.join();
    EXPECT_EQ(devices, 1);
  });
}

TEST(SoftgpuCheckpoint, ManagedAndExportedMemoryFailItForGood) {
  const std::function<CUdeviceptr()> obstacles[] = {
      [] {
        CUdeviceptr address = 0;
        EXPECT_OK(cuMemAllocManaged(&address, 4, CU_MEM_ATTACH_GLOBAL));
        return address;
      },
      [] {
        const CUdeviceptr address = new_word(0);
        CUipcMemHandle handle = {};
        EXPECT_OK(cuIpcGetMemHandle(&handle, address));
        return address;
      }};
  for (const auto& make_obstacle : obstacles) {
    on_device({}, [&] {
      EXPECT_OK(cuMemFree(make_obstacle()));
      cycle();
      make_obstacle();
      EXPECT_OK(lock());
      EXPECT_EQ(checkpoint(), CUDA_ERROR_NOT_SUPPORTED);
      EXPECT_EQ(state(), CU_PROCESS_STATE_FAILED);
      EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_DEVICE_UNAVAILABLE);
    });
  }
}

TEST(SoftgpuCheckpoint, RestoreNeedsASuitableMachine) {
  CUcheckpointGpuPair pair{uuid_with_seed("0"), uuid_with_seed("1")};
  restore_on("SOFTGPU_UUID_SEED=1", CUDA_SUCCESS, {&pair, 1});
  restore_on("SOFTGPU_UUID_SEED=1", CUDA_ERROR_INVALID_DEVICE);
  restore_on("SOFTGPU_DEVICES=2\nSOFTGPU_MEMORY=12M\n", CUDA_SUCCESS);
  restore_on("SOFTGPU_MEMORY=4M", CUDA_ERROR_OUT_OF_MEMORY);
  restore_on("SOFTGPU_SM=90", CUDA_ERROR_NOT_SUPPORTED);
  restore_on("SOFTGPU_DRIVER_VERSION=14000", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
}

TEST(SoftgpuCheckpoint, AnOldDriverHasNone) {
  on_device({{"SOFTGPU_DRIVER_VERSION", "12040"}}, [] {
    void* address = nullptr;
    EXPECT_OK(cuGetProcAddress("cuCheckpointProcessLock", &address, 12040, 0, nullptr));
    EXPECT_EQ(address, nullptr);
    EXPECT_EQ(cuGetProcAddress("cuInit", &address, 12080, 0, nullptr), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(lock(), CUDA_ERROR_NOT_SUPPORTED);
  });
}

TEST(SoftgpuCheckpoint, AClientOfMpsIsRefused) {
  on_device({{"SOFTGPU_MPS", "1"}}, [] {
    int enabled = 0;
    EXPECT_OK(cuDeviceGetAttribute(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0));
    EXPECT_EQ(enabled, 1);
    EXPECT_EQ(lock(), CUDA_ERROR_NOT_SUPPORTED);
    EXPECT_EQ(state(), CU_PROCESS_STATE_RUNNING);
  });
}

// A saver brings a descriptor back as another file with the same number.
TEST(SoftgpuCheckpoint, AProcessSavedWithoutItLosesTheDevice) {
  const std::string said = on_device({}, [] {
    const CUdeviceptr word = new_word(1);
    ASSERT_GE(dup2(memfd_create("nvidia0", 0), device_fd()), 0);
    unsigned value = 0;
    EXPECT_EQ(cuMemcpyDtoH(&value, word, sizeof value), CUDA_ERROR_DEVICE_UNAVAILABLE);
  });
  EXPECT_NE(said.find("device memory is lost"), std::string::npos) << said;
}

TEST(SoftgpuCheckpoint, AForkedChildHasNoDriver) {
  on_device({}, [] {
    const pid_t child = fork();
    if (child == 0) _exit(cuCtxSynchronize());
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
  });
}

// `count` runs 3 + 4 * trips instructions in each thread, and the first addition is its third.
TEST(SoftgpuCheckpoint, HoldsStopKernelsButNotCopies) {
  const std::string said = on_device({{"SOFTGPU_HOLD_AT", "3200,+640"}, {"SOFTGPU_STATS", "1"}}, [] {
    const CUdeviceptr word = new_word(0);
    const auto peek = [&, stream = new_stream(CU_STREAM_NON_BLOCKING)] {
      unsigned value = 0;
      EXPECT_OK(cuMemcpyDtoHAsync(&value, word, sizeof value, stream));
      return value;
    };
    EXPECT_OK(count(word, 100));
    await_stderr("held at 3200\n");
    EXPECT_EQ(peek(), 32 * 25);
    cycle();
    EXPECT_OK(count(word, 100));
    await_stderr("held at 13536\n");
    EXPECT_EQ(peek(), 32 * 105);
    state();
    EXPECT_EQ(read_word(word), 32 * 200);
  });
  EXPECT_NE(said.find("since hold: instructions=9696 resident_threads=32\n"), std::string::npos) << said;
  EXPECT_NE(said.find("kernel count threads=64 instructions=25792 loads=0 barriers=0\n"), std::string::npos)
      << said;
  EXPECT_NE(said.find("softgpu: instructions=25792 loads=0 barriers=0 launches=2 calls="), std::string::npos)
      << said;
}

// The kernel has 25 of its 100 additions behind it when it is held, so a write that came late would be seen.
TEST(SoftgpuCheckpoint, AHoldEndsWhenTheProcessPollsAfterACheckpointCall) {
  on_device({{"SOFTGPU_HOLD_AT", "3200"}}, [] {
    const CUdeviceptr word = new_word(0);
    CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
    EXPECT_OK(count(word, 100));
    await_stderr("held at 3200\n");
    for (int i = 0; i < 100; ++i) EXPECT_EQ(cuStreamQuery(nullptr), CUDA_ERROR_NOT_READY);
    EXPECT_OK(cuMemsetD32Async(word, 0, 1, side));
    state();
    while (cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY) sched_yield();
    EXPECT_EQ(read_word(word), 32 * 75);
  });
}

}  // namespace
}  // namespace softgpu::test
