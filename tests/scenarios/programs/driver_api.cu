// Programs that use the driver directly, and make their modules at run time.
#include <cuda.h>
#include <nvrtc.h>
#include <sys/syscall.h>

#include <csignal>
#include <utility>

#include "tests/scenarios/programs/buffers.cuh"

using namespace scenario;

namespace {

// It adds to its word on every trip, so a trip that runs twice or never shows.
constexpr const char* kCaller = R"(
extern "C" __device__ unsigned stir(unsigned value);
extern "C" __global__ void spin(unsigned* words, unsigned trips) {
  unsigned state = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned own_trips = blockIdx.x % 3 == 1 ? trips : trips / 32;
  for (unsigned trip = 0; trip < own_trips; ++trip) atomicAdd(words + threadIdx.x, state = stir(state));
}
)";
constexpr const char* kCallee = R"(
extern "C" __device__ unsigned stir(unsigned value) {
#pragma unroll
  for (unsigned round = 1; round <= 32; ++round) value = (value ^ (value >> 15)) * 0x2c1b3c6d + round;
  return value;
}
)";

void check(int status, const char* what) {
  if (status == 0) return;
  std::fprintf(stderr, "%s: error %d\n", what, status);
  std::exit(1);
}

std::string compile(const std::string& source, bool relocatable = false) {
  nvrtcProgram program = nullptr;
  const char* options[] = {"-arch=compute_75", "-rdc=true"};
  size_t size = 0;
  check(nvrtcCreateProgram(&program, source.c_str(), "spin.cu", 0, nullptr, nullptr), "create");
  check(nvrtcCompileProgram(program, relocatable ? 2 : 1, options), "compile");
  check(nvrtcGetPTXSize(program, &size), "size");
  std::string ptx(size, '\0');
  check(nvrtcGetPTX(program, ptx.data()), "PTX");
  check(nvrtcDestroyProgram(&program), "destroy");
  return ptx;
}

// The text is gone by the time of the launch.
CUmodule load_whole() {
  CUmodule module = nullptr;
  check(cuModuleLoadData(&module, compile(std::string(kCallee) + kCaller).c_str()), "load");
  return module;
}

CUmodule load_linked() {
  CUlinkState link = nullptr;
  check(cuLinkCreate(0, nullptr, nullptr, &link), "link");
  for (const char* source : {kCaller, kCallee}) {
    std::string ptx = compile(source, true);
    check(cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "part", 0, nullptr, nullptr), "add");
  }
  void* cubin = nullptr;
  size_t size = 0;
  check(cuLinkComplete(link, &cubin, &size), "complete");
  const std::string copy(static_cast<const char*>(cubin), size);
  check(cuLinkDestroy(link), "destroy");
  CUmodule module = nullptr;
  check(cuModuleLoadData(&module, copy.data()), "load");
  return module;
}

CUcontext new_context() {
  CUcontext context = nullptr;
  check(cuInit(0), "init");
  check(cuCtxCreate(&context, nullptr, 0, 0), "context");
  return context;
}

CUdeviceptr new_words() {
  CUdeviceptr words = 0;
  check(cuMemAlloc(&words, kBytes), "allocate");
  check(cuMemsetD8(words, 0, kBytes), "memset");
  return words;
}

// Passes the arguments as one block, as pycuda does.
void launch(const Run& run, CUmodule module, CUdeviceptr words) {
  CUfunction spin = nullptr;
  check(cuModuleGetFunction(&spin, module, "spin"), "function");
  struct {
    CUdeviceptr words;
    unsigned trips;
  } arguments{words, run.trips};
  size_t size = sizeof(CUdeviceptr) + sizeof(unsigned);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  check(cuLaunchKernel(spin, run.ctas, 1, 1, kLanes, 1, 1, 0, nullptr, nullptr, extra), "launch");
  std::fputs("launched\n", stderr);
}

void record(Run& run, CUdeviceptr words) {
  std::vector<uint32_t> values(kWords);
  check(cuMemcpyDtoH(values.data(), words, kBytes), "copy");
  run.record(values);
}

void unloaded_at_once(Run& run, CUmodule (*load)()) {
  new_context();
  const CUdeviceptr words = new_words();
  CUmodule module = load();
  launch(run, module, words);
  check(cuModuleUnload(module), "unload");
  record(run, words);
}

void two_contexts(Run& run) {
  CUcontext first = new_context();
  const CUdeviceptr first_words = new_words();
  CUmodule first_module = load_whole();
  CUcontext second = new_context();
  const CUdeviceptr second_words = new_words();
  launch(run, load_whole(), second_words);
  check(cuCtxSetCurrent(first), "switch");
  launch(run, first_module, first_words);
  check(cuCtxDestroy(second), "destroy");
  record(run, first_words);
}

// Set while a context is destroyed: how many more times the driver unmaps memory before a checkpoint is asked
// for.
thread_local int unmaps_to_go = -1;

// Has a checkpoint begin after each of the driver's steps in turn, with the context's memory partly gone.
void destroyed_during_checkpoint(Run& run) {
  CUcontext keeper = new_context();
  bool was_asked = true;
  for (int step = 0; was_asked; ++step) {
    CUcontext doomed = new_context();
    launch(run, load_whole(), new_words());
    check(cuCtxSynchronize(), "wait");
    unmaps_to_go = step;
    check(cuCtxDestroy(doomed), "destroy");
    was_asked = std::exchange(unmaps_to_go, -1) < 0;
  }
  check(cuCtxSetCurrent(keeper), "switch");
}

void virtual_memory(Run& run) {
  new_context();
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t size = 0;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr words = 0;
  check(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM), "granularity");
  check(cuMemCreate(&memory, size, &properties, 0), "create");
  check(cuMemAddressReserve(&words, 2 * size, 0, 0, 0), "reserve");
  check(cuMemMap(words, size, 0, memory, 0), "map");
  check(cuMemSetAccess(words, size, &access, 1), "access");
  check(cuMemsetD8(words, 0, kBytes), "memset");
  launch(run, load_whole(), words);
  check(cuCtxSynchronize(), "wait");
  check(cuMemUnmap(words, size), "unmap");
  check(cuMemMap(words + size, size, 0, memory, 0), "map elsewhere");
  check(cuMemSetAccess(words + size, size, &access, 1), "access");
  record(run, words + size);
}

}  // namespace

extern "C" int munmap(void* address, size_t bytes) noexcept {
  const long result = syscall(SYS_munmap, address, bytes);
  if (unmaps_to_go >= 0 && unmaps_to_go-- == 0) {
    kill(getpid(), SIGUSR1);
    usleep(100'000);
  }
  return static_cast<int>(result);
}

int main(int argc, char** argv) {
  return scenario::main(argc, argv,
                        {{"nvrtc", [](Run& run) { unloaded_at_once(run, load_whole); }},
                         {"linked", [](Run& run) { unloaded_at_once(run, load_linked); }},
                         {"two_contexts", two_contexts},
                         {"destroyed_during_checkpoint", destroyed_during_checkpoint},
                         {"virtual_memory", virtual_memory}});
}
