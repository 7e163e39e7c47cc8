#include "tools/probe/gpu.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "src/base/error.h"
#include "src/driver/failed_trials.h"
#include "src/driver/logged_call.h"
#include "tools/probe/kernels.h"

// The second macro lets cuda.h add the name's version first.
#define HKC_TEXT_OF(name) #name
#define HKC_FIND(name) reinterpret_cast<decltype(&(name))>(look_up(HKC_TEXT_OF(name)))
#define HKC_TRY(name, ...) check(HKC_FIND(name)(__VA_ARGS__), #name)

namespace hkc::probe {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kFirstVersionThatCheckpoints = 12080;
constexpr uint32_t kShortTrips = 3;
constexpr uint32_t kUntimedTrips = 20'000;
// Less than a page, and more than the 2 MiB that device memory is mapped in.
constexpr std::array<size_t, 3> kBufferWords{250, 70'000, 600'001};

void* look_up(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) {
    const char* why = dlerror();
    fail(error("{}", why != nullptr ? why : "can't load libcuda.so.1"));
  }
  void* found = dlsym(driver, name);
  if (found == nullptr) fail(error("the driver has no {}", name));
  return found;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  HKC_FIND(cuGetErrorName)(result, &name);
  fail(error("{} gave {}", call, name != nullptr ? name : std::to_string(result)));
}

bool is_kernel_fault(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

// From the log, doctor learns which call hangs.
template <class Arguments>
void checkpoint_call(const char* name, Arguments arguments) {
  set_log_level(LogLevel::debug);
  driver::LoggedCalls logged(name);
  check(logged.gave(reinterpret_cast<CUresult (*)(int, Arguments*)>(look_up(name))(getpid(), &arguments)),
        name);
}

std::string gpu_name() {
  std::array<char, 256> name{};
  HKC_TRY(cuInit, 0);
  HKC_TRY(cuDeviceGetName, name.data(), name.size() - 1, 0);
  return name.data();
}

std::string file_of(void* address) {
  Dl_info info{};
  std::array<char, PATH_MAX> path{};
  return dladdr(address, &info) != 0 && realpath(info.dli_fname, path.data()) != nullptr ? path.data()
                                                                                         : "nowhere";
}

int attribute(CUdevice gpu, CUdevice_attribute which) {
  int value = 0;
  HKC_TRY(cuDeviceGetAttribute, &value, which, gpu);
  return value;
}

class Experiment {
 public:
  Experiment() {
    CUcontext context = nullptr;
    HKC_TRY(cuInit, 0);
    HKC_TRY(cuDevicePrimaryCtxRetain, &context, 0);
    HKC_TRY(cuCtxSetCurrent, context);
    HKC_TRY(cuModuleLoadData, &module_, module_text().c_str());
    HKC_TRY(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  }

  void begin(const KernelSource& kernel, uint32_t ctas_per_multiprocessor, uint32_t milliseconds) {
    kernel_ = &kernel;
    ctas_ = ctas_per_multiprocessor * attribute(0, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    HKC_TRY(cuModuleGetFunction, &function_, module_, std::string(kernel.name).c_str());
    renew_memory();
    trips_ = milliseconds == 0 ? kUntimedTrips : trips_for(milliseconds);
    HKC_TRY(cuMemsetD32Async, out_, 0, threads(), stream_);
    HKC_TRY(cuStreamSynchronize, stream_);
    started() = 0;
    enqueue(trips_);
    enqueue(kShortTrips);
    HKC_TRY(cuMemcpyDtoHAsync, pinned_, out_, threads() * sizeof(uint32_t), stream_);
    await_start();
  }

  void verify() {
    if (kernel_ == nullptr) fail(error("nothing was launched"));
    const CUresult waited = HKC_FIND(cuStreamSynchronize)(stream_);
    const Status ran = attempt([&] { check(waited, "cuStreamSynchronize"); });
    if (is_kernel_fault(waited)) throw WrongResult{"the kernel faulted: " + ran.error().what};
    ran.value();
    verify_memory();
    for (uint32_t id = 0; id < threads(); ++id) {
      if (pinned_[id] != expected(*kernel_, id, trips_) + expected(*kernel_, id, kShortTrips))
        throw WrongResult{fmt::format("wrong result in thread {} of CTA {}", id % kThreads, id / kThreads)};
    }
  }

 private:
  // If this fails, it is not the way of freezing that is to blame.
  void verify_memory() const {
    if (started() != 1) fail(error("wrong result in pinned memory"));
    for (size_t i = 0; i < buffers_.size(); ++i) {
      std::vector<uint32_t> held(kBufferWords[i]);
      HKC_TRY(cuMemcpyDtoH, held.data(), buffers_[i], held.size() * sizeof(uint32_t));
      if (held != pattern(i)) fail(error("wrong result in a device buffer of {} words", held.size()));
    }
  }

  uint32_t threads() const { return ctas_ * kThreads; }
  volatile uint32_t& started() const { return pinned_[threads()]; }

  std::vector<uint32_t> pattern(size_t buffer) const {
    std::vector<uint32_t> words(kBufferWords[buffer]);
    uint32_t x = round_ * buffers_.size() + buffer;
    for (uint32_t& word : words) word = x = x * kMultiplier + kIncrement;
    return words;
  }

  // Memory that has been through a checkpoint must also free.
  void renew_memory() {
    const auto renew = [](CUdeviceptr& address, size_t words) {
      if (address != 0) HKC_TRY(cuMemFree, std::exchange(address, 0));
      HKC_TRY(cuMemAlloc, &address, words * sizeof(uint32_t));
    };
    ++round_;
    renew(out_, threads());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      renew(buffers_[i], kBufferWords[i]);
      HKC_TRY(cuMemcpyHtoD, buffers_[i], pattern(i).data(), kBufferWords[i] * sizeof(uint32_t));
    }
    if (pinned_ != nullptr) HKC_TRY(cuMemFreeHost, std::exchange(pinned_, nullptr));
    HKC_TRY(cuMemHostAlloc, reinterpret_cast<void**>(&pinned_), (threads() + 1) * sizeof(uint32_t),
            CU_MEMHOSTALLOC_DEVICEMAP);
    HKC_TRY(cuMemHostGetDevicePointer, &started_on_device_, pinned_, 0);
    started_on_device_ += threads() * sizeof(uint32_t);
  }

  void enqueue(uint32_t trips) {
    std::array<void*, 3> arguments{&out_, &started_on_device_, &trips};
    HKC_TRY(cuLaunchKernel, function_, ctas_, 1, 1, kThreads, 1, 1, 0, stream_, arguments.data(), nullptr);
  }

  // By the best speed yet seen, since a busy machine can only make a trial look slower.
  uint32_t trips_for(uint32_t milliseconds) {
    constexpr double kEnoughMs = 10;
    constexpr uint64_t kMostTrips = 1U << 31;
    for (auto trips = std::max<uint64_t>(16, trips_per_ms_ * kEnoughMs); trips < kMostTrips; trips *= 4) {
      const Clock::time_point start = Clock::now();
      enqueue(static_cast<uint32_t>(trips));
      HKC_TRY(cuStreamSynchronize, stream_);
      const double took = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
      trips_per_ms_ = std::max(trips_per_ms_, trips / took);
      // The first launch also compiles.
      if (std::exchange(warm_, true) && trips / trips_per_ms_ >= kEnoughMs) break;
    }
    return static_cast<uint32_t>(std::min<double>(trips_per_ms_ * milliseconds, kMostTrips));
  }

  void await_start() const {
    for (const auto deadline = Clock::now() + std::chrono::seconds(20); started() == 0; usleep(200)) {
      if (Clock::now() < deadline) continue;
      HKC_TRY(cuStreamSynchronize, stream_);
      if (started() == 0) fail(error("a kernel's write to mapped memory does not reach the host"));
    }
  }

  CUmodule module_ = nullptr;
  CUstream stream_ = nullptr;
  CUfunction function_ = nullptr;
  const KernelSource* kernel_ = nullptr;
  uint32_t ctas_ = 0;
  uint32_t trips_ = 0;
  uint32_t round_ = 0;
  double trips_per_ms_ = 0;
  bool warm_ = false;
  CUdeviceptr out_ = 0;
  std::array<CUdeviceptr, kBufferWords.size()> buffers_{};
  uint32_t* pinned_ = nullptr;  // The copy of `out_`, then the flag that a kernel sets when it starts.
  CUdeviceptr started_on_device_ = 0;
};

Experiment& experiment() {
  static Experiment instance;
  return instance;
}

}  // namespace

std::string describe_driver() {
  int version = 0;
  HKC_TRY(cuDriverGetVersion, &version);
  const std::string text =
      fmt::format("CUDA {}.{}, {}", version / 1000, version % 1000 / 10, file_of(look_up("cuGetErrorName")));
  if (version < kFirstVersionThatCheckpoints) fail(error("{} is too old to checkpoint", text));
  look_up("cuCheckpointProcessLock");
  return text;
}

std::string describe_gpus() {
  int count = 0;
  const std::string name = gpu_name();
  HKC_TRY(cuDeviceGetCount, &count);
  if (attribute(0, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0) fail(error("the GPU is shared through MPS"));
  return fmt::format("{} (sm_{}{}), the first of {}", name,
                     attribute(0, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                     attribute(0, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), count);
}

std::string describe_machine() {
  int version = 0;
  HKC_TRY(cuDriverGetVersion, &version);
  return driver::machine_name(version, file_of(look_up("cuGetErrorName")), gpu_name());
}

void check_hooks() {
  void* asked_for = nullptr;
  HKC_TRY(cuGetProcAddress, "cuLaunchKernel", &asked_for, kFirstVersionThatCheckpoints, 0, nullptr);
  for (const auto& [way, address] :
       {std::pair("dlsym", look_up("cuLaunchKernel")), {"cuGetProcAddress", asked_for}}) {
    if (!file_of(address).ends_with("/libhkc.so")) fail(error("{} leads to {}", way, file_of(address)));
  }
}

void launch(const std::string& kernel, uint32_t ctas_per_multiprocessor, uint32_t milliseconds) {
  const auto* source = std::ranges::find(kKernels, kernel, &KernelSource::name);
  if (source == std::end(kKernels)) fail(error("there is no kernel '{}'", kernel));
  experiment().begin(*source, ctas_per_multiprocessor, milliseconds);
}

void finish() { experiment().verify(); }

namespace {

bool restored = false;

void leave_gpu() {
  CUprocessState state = CU_PROCESS_STATE_RUNNING;
  checkpoint_call("cuCheckpointProcessLock", CUcheckpointLockArgs{.timeoutMs = 10'000});
  checkpoint_call("cuCheckpointProcessCheckpoint", CUcheckpointCheckpointArgs{});
  HKC_TRY(cuCheckpointProcessGetState, getpid(), &state);
  if (state != CU_PROCESS_STATE_CHECKPOINTED)
    fail(error("the driver does not call the process checkpointed"));
}

}  // namespace

void leave_gpu_and_return() {
  leave_gpu();
  checkpoint_call("cuCheckpointProcessRestore", CUcheckpointRestoreArgs{});
  restored = true;
  checkpoint_call("cuCheckpointProcessUnlock", CUcheckpointUnlockArgs{});
}

void end_if_restored() {
  if (!restored) return;
  const Status left = attempt(leave_gpu);
  if (left) _exit(0);
  dprintf(STDERR_FILENO, "probe: can't be suspended, and so stays: %s\n", left.error().what.c_str());
  while (true) pause();
}

}  // namespace hkc::probe
