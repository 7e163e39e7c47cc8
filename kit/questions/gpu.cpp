#include "kit/questions/gpu.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "src/driver/logged_call.h"

namespace hkc::questions {
namespace {

bool has_restored_context = false;

void check_checkpoint_call(CUresult result, const char* name) {
  if (result == CUDA_SUCCESS) return;
  constexpr std::array<const char*, 4> kStates{"running", "locked", "checkpointed", "failed"};
  CUprocessState state{};
  const bool known = HKC_CU(cuCheckpointProcessGetState)(getpid(), &state) == CUDA_SUCCESS;
  fail(error("{} gave {}, and the process's state is then {}", name, driver::result_name(result),
             known && static_cast<size_t>(state) < kStates.size() ? kStates.at(state) : "unknown"));
}

}  // namespace

void say_line(const std::string& line) { dprintf(STDOUT_FILENO, "%s\n", line.c_str()); }

void open_gpu() {
  CUcontext context = nullptr;
  driver::load().value();
  HKC_MUST(cuInit, 0);
  HKC_MUST(cuDevicePrimaryCtxRetain, &context, 0);
  HKC_MUST(cuCtxSetCurrent, context);

  CUdeviceptr memory = 0;
  CUstream stream = nullptr;
  HKC_MUST(cuMemAlloc_v2, &memory, 1 << 20);
  HKC_MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CUfunction nothing = load_kernel(".visible .entry nothing() { ret; }", "nothing");
  HKC_MUST(cuLaunchKernel, nothing, 1, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr);
  HKC_MUST(cuStreamSynchronize, stream);
}

CUfunction load_kernel(const std::string& ptx, const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  HKC_MUST(cuModuleLoadData, &module, (".version 7.0\n.target sm_70\n.address_size 64\n" + ptx).c_str());
  HKC_MUST(cuModuleGetFunction, &function, module, name);
  return function;
}

bool device_holds(CUdeviceptr address, size_t bytes, uint32_t word) {
  std::vector<uint32_t> words(bytes / sizeof word);
  HKC_MUST(cuMemcpyDtoH_v2, words.data(), address, bytes);
  return std::ranges::all_of(words, [&](uint32_t each) { return each == word; });
}

void suspend() {
  CUcheckpointLockArgs lock{.timeoutMs = 10'000};
  CUcheckpointCheckpointArgs checkpoint{};
  check_checkpoint_call(HKC_LOGGED_CU(cuCheckpointProcessLock, getpid(), &lock), "Lock");
  check_checkpoint_call(HKC_LOGGED_CU(cuCheckpointProcessCheckpoint, getpid(), &checkpoint), "Checkpoint");
  has_restored_context = false;
}

void resume() {
  CUcheckpointRestoreArgs restore{};
  CUcheckpointUnlockArgs unlock{};
  check_checkpoint_call(HKC_LOGGED_CU(cuCheckpointProcessRestore, getpid(), &restore), "Restore");
  has_restored_context = true;
  check_checkpoint_call(HKC_LOGGED_CU(cuCheckpointProcessUnlock, getpid(), &unlock), "Unlock");
}

void leave(int status) {
  const Status left = has_restored_context ? attempt(suspend) : Status();
  if (left) _exit(status);
  say("this process can't be suspended, and so stays: {}", left.error().what);
  while (true) pause();
}

}  // namespace hkc::questions
