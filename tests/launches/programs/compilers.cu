// A program that makes its cubin with NVRTC and nvJitLink, as CuPy and numba do. If TEST_CUBIN names a file,
// that is its cache. TEST_OPTION is one more option for NVRTC.
#include <cuda.h>
#include <dlfcn.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <fstream>
#include <iterator>

#include "tests/scenarios/programs/buffers.cuh"

using namespace scenario;

namespace {

constexpr const char* kCaller = R"(
extern "C" __device__ unsigned stir(unsigned value);
extern "C" __global__ void spin(unsigned* words, unsigned trips) {
  unsigned state = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned trip = 0; trip < trips; ++trip) atomicAdd(words + threadIdx.x, state = stir(state));
}
)";
constexpr const char* kCallee = R"(
extern "C" __device__ unsigned stir(unsigned value) {
#pragma unroll
  for (unsigned round = 1; round <= 32; ++round) value = (value ^ (value >> 15)) * 0x2c1b3c6d + round;
  return value;
}
)";

void require(int status, const char* what) { sample::check(static_cast<cudaError_t>(status), what); }

struct Output {
  decltype(&nvrtcGetPTXSize) size;
  decltype(&nvrtcGetPTX) get;
};

std::string compile(const std::string& source, std::vector<const char*> options, Output output) {
  nvrtcProgram program = nullptr;
  size_t size = 0;
  options.push_back("-arch=sm_80");
  if (const char* option = getenv("TEST_OPTION")) options.push_back(option);
  require(nvrtcCreateProgram(&program, source.c_str(), "spin.cu", 0, nullptr, nullptr), "create");
  require(nvrtcCompileProgram(program, options.size(), options.data()), "compile");
  require(output.size(program, &size), "size");
  std::string bytes(size, '\0');
  require(output.get(program, bytes.data()), "get");
  require(nvrtcDestroyProgram(&program), "destroy");
  return bytes;
}

using Inputs = std::vector<std::pair<nvJitLinkInputType, std::string>>;

std::string link(const Inputs& inputs, std::vector<const char*> options) {
  nvJitLinkHandle link = nullptr;
  size_t size = 0;
  options.push_back("-arch=sm_80");
  require(nvJitLinkCreate(&link, options.size(), options.data()), "create");
  for (const auto& [type, bytes] : inputs)
    require(nvJitLinkAddData(link, type, bytes.data(), bytes.size(), "part"), "add");
  require(nvJitLinkComplete(link), "link");
  require(nvJitLinkGetLinkedCubinSize(link, &size), "size");
  std::string cubin(size, '\0');
  require(nvJitLinkGetLinkedCubin(link, cubin.data()), "get");
  require(nvJitLinkDestroy(&link), "destroy");
  return cubin;
}

const Output kPtx{nvrtcGetPTXSize, nvrtcGetPTX};
const Output kCubin{nvrtcGetCUBINSize, nvrtcGetCUBIN};
const Output kIr{nvrtcGetLTOIRSize, nvrtcGetLTOIR};

std::string whole() { return compile(std::string(kCallee) + kCaller, {}, kCubin); }

std::string looked_up(void* library) {
  const auto get = reinterpret_cast<decltype(&nvrtcGetCUBIN)>(dlsym(library, "nvrtcGetCUBIN"));
  return compile(std::string(kCallee) + kCaller, {}, {nvrtcGetCUBINSize, get});
}

std::string linked() {
  return link({{NVJITLINK_INPUT_PTX, compile(kCaller, {"-rdc=true"}, kPtx)},
               {NVJITLINK_INPUT_CUBIN, compile(kCallee, {"-rdc=true"}, kCubin)}},
              {});
}

std::string optimised(bool all) {
  return link({{NVJITLINK_INPUT_LTOIR, compile(kCaller, {"-dlto"}, kIr)},
               {all ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_PTX,
                compile(kCallee, {all ? "-dlto" : "-rdc=true"}, all ? kIr : kPtx)}},
              {"-lto"});
}

std::function<void(Run&)> run_cubin(const std::function<std::string()>& make) {
  return [=](Run& run) {
    const char* path = getenv("TEST_CUBIN") != nullptr ? getenv("TEST_CUBIN") : "/dev/null";
    std::ifstream cached(path, std::ios::binary);
    std::string cubin(std::istreambuf_iterator<char>(cached), {});
    if (cubin.empty()) std::ofstream(path, std::ios::binary) << (cubin = make());

    const Buffer words(1);
    CUmodule module = nullptr;
    CUfunction spin = nullptr;
    require(cuModuleLoadData(&module, cubin.data()), "load");
    require(cuModuleGetFunction(&spin, module, "spin"), "function");
    uint32_t* address = words.get();
    void* arguments[] = {&address, &run.trips};
    require(cuLaunchKernel(spin, run.ctas, 1, 1, kLanes, 1, 1, 0, nullptr, arguments, nullptr), "launch");
    run.launched();
    run.record(words.download());
  };
}

}  // namespace

int main(int argc, char** argv) {
  return scenario::main(
      argc, argv,
      {{"nvrtc", run_cubin(whole)},
       {"found_by_default", run_cubin([] { return looked_up(RTLD_DEFAULT); })},
       {"found_by_handle", run_cubin([] { return looked_up(dlopen("libnvrtc.so.13", RTLD_NOW)); })},
       {"linked", run_cubin(linked)},
       {"optimised", run_cubin([] { return optimised(true); })},
       {"partly_optimised", run_cubin([] { return optimised(false); })}});
}
