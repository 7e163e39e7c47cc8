// Programs that launch much, or that ask the driver for something unusual beside a long kernel.
#include <cuda.h>
#include <dlfcn.h>

#include <atomic>

#include "tests/scenarios/programs/buffers.cuh"

using sample::check;
using namespace scenario;

__constant__ uint32_t first_salt, shared_salt, last_salt;

__global__ void add_first_salts(uint32_t* to) {
  to[threadIdx.x] = to[threadIdx.x] * 3 + first_salt + shared_salt;
}
__global__ void add_last_salts(uint32_t* to) {
  to[threadIdx.x] = to[threadIdx.x] * 5 + shared_salt + last_salt;
}

__device__ void stir(uint32_t* to, unsigned trips) {
  uint32_t word = to[threadIdx.x];
#pragma unroll 1
  for (unsigned trip = 0; trip < trips; ++trip) word = word * 3 + (word >> 7);
  to[threadIdx.x] = word;
}

__global__ void stir_by_argument(uint32_t* to, unsigned trips) { stir(to, trips); }
__global__ void stir_by_memory(uint32_t* to, const uint32_t* trips) { stir(to, *trips % 4 + 4); }

struct alignas(64) Wide {
  Job job;
};

// ptxas does not put `wide` at the start of the parameters.
extern "C" __global__ void walk_wide(const __grid_constant__ Wide wide, uint32_t salt) {
  Walker walker(wide.job);
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, wide.job.trips); ++trip) walker.step(trip, salt);
  walker.end();
}

namespace {

void require(CUresult result, const char* what) { check(static_cast<cudaError_t>(result), what); }

// `launch(to, from)`, once for each trip.
template <class Launch>
void repeat(Run& run, Launch launch) {
  const Buffer to(1), from(2);
  const uint32_t salt = 7;
  check(cudaMemcpyToSymbol(shared_salt, &salt, sizeof salt), "copy");
  for (unsigned i = 0; i < run.trips; ++i) launch(to.get(), from.get());
  run.launched();
  run.record(to.download());
}

// The kernel proves short, and then gets an argument that makes it long.
void short_then_long(Run& run) {
  const Buffer to(1), from(2);
  const Job job = run.job(run.ctas, kLanes);
  const sample::DeviceArray<Tally> scratch(run.ctas * kLanes);
  for (int i = 0; i < 20; ++i) {
    churn<<<run.ctas, kLanes>>>({scratch.get(), 1}, to.get(), from.get());
    check(cudaDeviceSynchronize(), "kernel");
  }
  churn<<<run.ctas, kLanes>>>(job, to.get(), from.get());
  for (uint32_t i = 0; i < 100; ++i) fold<<<1, kWords>>>(to.get(), from.get(), i);
  run.launched();
  run.record(to.download());
}

void many_streams(Run& run) {
  const Buffer to(1), from(2);
  const sample::DeviceArray<Tally> scratch(kLanes);
  for (unsigned i = 0; i < run.trips; ++i)
    churn<<<1, kLanes, 0, new_stream()>>>({scratch.get(), 64}, to.get(), from.get());
  run.launched();
  check(cudaDeviceSynchronize(), "kernel");
  run.record(to.download());
}

// One thread frees memory while short variants are queued in a stream that another then captures.
void free_beside_capture(Run& run) {
  const Buffer to(1), from(2);
  const sample::DeviceArray<Tally> scratch(kLanes);
  std::atomic<bool> done = false;
  std::vector<std::thread> freers(3);
  for (std::thread& freer : freers) {
    freer = std::thread([&] {
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      check(cudaThreadExchangeStreamCaptureMode(&mode), "mode");
      while (!done) const sample::DeviceArray<char> freed(16);
    });
  }
  const cudaStream_t streams[] = {new_stream(), new_stream(), new_stream(), new_stream()};
  for (unsigned round = 0; round < run.trips; ++round) {
    for (cudaStream_t stream : streams) fold<<<1, kWords, 0, stream>>>(to.get(), from.get(), 1);
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(streams[round % 4], cudaStreamCaptureModeThreadLocal), "begin capture");
    usleep(100);
    check(cudaStreamEndCapture(streams[round % 4], &graph), "end capture");
    check(cudaGraphDestroy(graph), "destroy graph");
  }
  done = true;
  for (std::thread& freer : freers) freer.join();
  run.launched();
}

// Passes the arguments as one block, laid out as the driver says.
void aligned_parameter(Run& run) {
  const Wide wide{run.job(run.ctas, kLanes)};
  const uint32_t salt = 77;
  CUfunction function = nullptr;
  check(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(walk_wide)), "function");
  char block[256] = {};
  size_t size = 0;
  for (const void* argument : std::initializer_list<const void*>{&wide, &salt}) {
    size_t offset = 0;
    require(cuFuncGetParamInfo(function, argument == &salt, &offset, &size), "parameter");
    run.expect(offset > 0, "a parameter is at the start");
    std::memcpy(block + offset, argument, size);
    size += offset;
  }
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, block, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  require(cuLaunchKernel(function, run.ctas, 1, 1, kLanes, 1, 1, 0, nullptr, nullptr, extra), "launch");
  run.launched();
}

// `before()`, and then a long kernel.
template <class Before>
std::function<void(Run&)> churn_after(Before before) {
  return [=](Run& run) {
    const Buffer to(1), from(2);
    const Job job = run.job(run.ctas, kLanes);
    before(run);
    churn<<<run.ctas, kLanes>>>(job, to.get(), from.get());
    run.launched();
    run.record(to.download());
  };
}

void fail_to_export(Run& run) {
  int descriptor = 0;
  run.expect(cuMemExportToShareableHandle(&descriptor, 0, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0) !=
                 CUDA_SUCCESS,
             "nothing was exported");
}

void allocate_from_managed_pool(Run&) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_MANAGED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  require(cuMemPoolCreate(&pool, &properties), "pool");
  require(cuMemAllocFromPoolAsync(&address, kBytes, pool, nullptr), "allocate");
}

// The program never asks where the variable is.
void load_managed_variable(Run&) {
  CUmodule module = nullptr;
  require(cuModuleLoadData(&module,
                           ".version 8.0\n.target sm_80\n.address_size 64\n"
                           ".global .attribute(.managed) .align 4 .u32 tally;\n"),
          "load");
}

// Loads the CUPTI that TEST_CUPTI names, as PyTorch always does, and calls this function of it.
void call_cupti(Run& run, const char* name) {
  void* function = dlsym(dlopen(getenv("TEST_CUPTI"), RTLD_NOW), name);
  run.expect(function != nullptr, "CUPTI does not load");
  void* result = nullptr;
  if (function != nullptr)
    reinterpret_cast<int (*)(void*, void (*)(), void*)>(function)(&result, [] {}, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  using Words = uint32_t*;
  return scenario::main(
      argc, argv,
      {{"no_loop",
        [](Run& run) { repeat(run, [](Words to, Words from) { fold<<<1, kWords>>>(to, from, 1); }); }},
       {"argument_loop",
        [](Run& run) { repeat(run, [](Words to, Words) { stir_by_argument<<<1, kWords>>>(to, 6); }); }},
       {"memory_loop",
        [](Run& run) { repeat(run, [](Words to, Words from) { stir_by_memory<<<1, kWords>>>(to, from); }); }},
       {"constants",
        [](Run& run) {
          repeat(run, [](Words to, Words) {
            add_first_salts<<<1, kWords>>>(to);
            add_last_salts<<<1, kWords>>>(to);
          });
        }},
       {"short_then_long", short_then_long},
       {"many_streams", many_streams},
       {"free_beside_capture", free_beside_capture},
       {"aligned_parameter", aligned_parameter},
       {"plain", churn_after([](Run&) {})},
       {"failed_export", churn_after(fail_to_export)},
       {"managed_pool", churn_after(allocate_from_managed_pool)},
       {"managed_variable", churn_after(load_managed_variable)},
       {"cupti_loaded", churn_after([](Run& run) { call_cupti(run, "cuptiGetVersion"); })},
       {"cupti_started", churn_after([](Run& run) { call_cupti(run, "cuptiSubscribe"); })}});
}
