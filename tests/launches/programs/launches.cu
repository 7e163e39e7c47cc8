// Programs that launch much, or that ask the driver for something unusual beside a long kernel.
#include <cuda.h>
#include <dlfcn.h>

#include <atomic>
#include <utility>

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

__constant__ unsigned constant_trips;

__global__ void stir_to_float(uint32_t* to, float end, float step) {
  stir(to, static_cast<unsigned>(end / step));
}
__global__ void stir_from(uint32_t* to, unsigned first, unsigned end) { stir(to, end - first); }
__global__ void stir_by_constant(uint32_t* to) { stir(to, constant_trips); }

// One launch writes the constant through its address, and the next reads it.
__global__ void write_or_read_salt(uint32_t* to, uint32_t* address, unsigned trips) {
  stir(to, trips);
  if (address != nullptr) *address = to[0];
  if (address == nullptr) to[threadIdx.x] += shared_salt;
}

__global__ void await_flag(const volatile uint32_t* flag) {
  while (*flag != 0) __nanosleep(1000);
}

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

// `launch(to, trips)`, with few trips until it has proved short, and then with many.
template <class Launch>
std::function<void(Run&)> grows(Launch launch) {
  return [=](Run& run) {
    const Buffer to(1);
    for (int i = 0; i < 20; ++i) {
      launch(to.get(), 4);
      check(cudaDeviceSynchronize(), "kernel");
    }
    launch(to.get(), 100 * run.trips);
    run.launched();
    run.record(to.download());
  };
}

void launch_by_constant(uint32_t* to, unsigned trips) {
  static unsigned last = 0;
  if (std::exchange(last, trips) != trips)
    check(cudaMemcpyToSymbol(constant_trips, &trips, sizeof trips), "copy");
  stir_by_constant<<<1, kLanes>>>(to);
}

void own_constant(Run& run) {
  const Buffer to(1);
  uint32_t* address = nullptr;
  check(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), shared_salt), "address");
  write_or_read_salt<<<1, 1>>>(to.get(), address, run.trips);
  write_or_read_salt<<<1, 1>>>(to.get(), nullptr, run.trips);
  run.launched();
  run.record(to.download());
}

// The event is used again by the stream that the first one is waiting for.
void reused_event(Run& run, bool behind_long, bool records) {
  const Buffer flag(1), to(2);
  const cudaStream_t waiting = new_stream(), releasing = new_stream();
  const cudaEvent_t event = new_event();
  stir_by_argument<<<1, kLanes>>>(to.get(), 1);
  check(cudaEventRecord(event, releasing), "record");
  check(cudaDeviceSynchronize(), "kernel");
  for (int i = 0; i < (behind_long ? 1 : 6); ++i) await_flag<<<1, 1, 0, waiting>>>(flag.get() + 1);
  if (behind_long) stir_by_argument<<<1, kLanes, 0, waiting>>>(to.get(), run.trips);
  check(cudaStreamWaitEvent(waiting, event), "wait");
  check(records ? cudaEventRecord(event, releasing) : cudaStreamWaitEvent(releasing, event), "use again");
  check(cudaMemsetAsync(flag.get(), 0, kBytes, releasing), "release");
  run.launched();
  check(cudaDeviceSynchronize(), "kernel");
}

// The thread's own stream has had work held, and still waits for the host, at calls that need it as it was.
void own_stream_waits_for_host(Run& run) {
  const Pinned flag(1);
  const Buffer to(2);
  fold<<<1, kWords>>>(to.get(), to.get(), 0);
  for (int i = 0; i < 6; ++i) await_flag<<<1, 1, 0, cudaStreamPerThread>>>(flag.get() + 1);
  const cudaGraphExec_t graph = fold_graph(to.get(), to.get());
  check(cudaStreamAddCallback(
            cudaStreamPerThread, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0),
        "callback");
  check(cudaGraphLaunch(graph, cudaStreamPerThread), "graph");
  flag.get()[1] = 0;
  run.launched();
  run.record(to.download());
}

// Two threads each run a graph and then a long kernel in their own streams.
void behind_graphs(Run& run) {
  const Buffer buffers[] = {Buffer(1), Buffer(2)};
  std::vector<std::thread> threads;
  for (const Buffer& buffer : buffers) {
    threads.emplace_back([&, graph = fold_graph(buffer.get(), buffer.get())] {
      check(cudaGraphLaunch(graph, cudaStreamPerThread), "graph");
      stir_by_argument<<<1, kLanes, 0, cudaStreamPerThread>>>(buffer.get(), 100 * run.trips);
    });
  }
  for (std::thread& thread : threads) thread.join();
  run.launched();
  check(cudaDeviceSynchronize(), "kernel");
  for (const Buffer& buffer : buffers) run.record(buffer.download());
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

// Threads go on using their own streams, which have had work held, while another captures again and again.
void capture_beside_own_streams(Run& run) {
  const Buffer to(1);
  std::vector<std::thread> threads(3);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      check(cudaThreadExchangeStreamCaptureMode(&mode), "mode");
      for (unsigned round = 0; round < run.trips; ++round) {
        stir_from<<<1, kLanes, 0, cudaStreamPerThread>>>(to.get(), round << 22, (round << 22) + 300);
        check(cudaMemsetAsync(to.get(), 0, 4, cudaStreamPerThread), "memset");
        check(cudaStreamSynchronize(cudaStreamPerThread), "wait");
        check(cudaMemsetAsync(to.get(), 0, 4, cudaStreamPerThread), "memset");
      }
    });
  }
  const cudaStream_t stream = new_stream();
  for (unsigned round = 0; round < run.trips; ++round) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin capture");
    check(cudaStreamEndCapture(stream, &graph), "end capture");
    check(cudaGraphDestroy(graph), "destroy graph");
    usleep(200);
  }
  for (std::thread& thread : threads) thread.join();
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

template <class... Arguments>
cudaError_t launch_with(std::vector<cudaLaunchAttribute> attributes, void (*kernel)(Arguments...),
                        unsigned ctas, unsigned threads, Arguments... arguments) {
  const cudaLaunchConfig_t config{ctas,    threads,           0,
                                  nullptr, attributes.data(), static_cast<unsigned>(attributes.size())};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

cudaLaunchAttribute attribute(cudaLaunchAttributeID id, int number) {
  cudaLaunchAttribute made{};
  made.id = id;
  std::memcpy(&made.val, &number, sizeof number);
  return made;
}

// A long launch with priority -2, and one with -1 behind it. Then one that the driver refuses.
void with_attributes(Run& run, bool overlaps) {
  const Buffer to(1), from(2);
  const Job first = run.job(run.ctas, kLanes), second = run.job(run.ctas, kLanes);
  const auto launch = [&](const Job& job, int priority, int carveout) {
    return launch_with<Job, uint32_t*, const uint32_t*>(
        {attribute(cudaLaunchAttributePriority, priority), attribute(cudaLaunchAttributeIgnore, 0),
         attribute(cudaLaunchAttributeMemSyncDomain, cudaLaunchMemSyncDomainRemote),
         attribute(cudaLaunchAttributeProgrammaticStreamSerialization, overlaps),
         attribute(cudaLaunchAttributePreferredSharedMemoryCarveout, carveout)},
        churn, run.ctas, kLanes, job, to.get(), from.get());
  };
  check(launch(first, -2, 50), "launch");
  check(launch(second, -1, 50), "launch");
  run.launched();
  run.expect(launch(second, 0, 101) != cudaSuccess, "a carveout of 101% was taken");
  run.record(to.download());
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
void load_managed_variable(bool linked) {
  std::string ptx =
      ".version 8.0\n.target sm_80\n.address_size 64\n.global .attribute(.managed) .align 4 .u32 tally;\n";
  void* image = ptx.data();
  if (CUlinkState link = nullptr; linked) {
    require(cuLinkCreate(0, nullptr, nullptr, &link), "link");
    require(cuLinkAddData(link, CU_JIT_INPUT_PTX, image, ptx.size() + 1, "part", 0, nullptr, nullptr), "add");
    require(cuLinkComplete(link, &image, nullptr), "complete");
  }
  CUmodule module = nullptr;
  require(cuModuleLoadData(&module, image), "load");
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
       {"float_end", grows([](Words to, unsigned trips) { stir_to_float<<<1, kLanes>>>(to, trips, 1); })},
       {"float_step",
        grows([](Words to, unsigned trips) { stir_to_float<<<1, kLanes>>>(to, 1, 1.0F / trips); })},
       {"earlier_start",
        grows([](Words to, unsigned trips) { stir_from<<<1, kLanes>>>(to, (1 << 30) - trips, 1 << 30); })},
       {"constant_end", grows(launch_by_constant)},
       {"own_constant", own_constant},
       {"reused_event", [](Run& run) { reused_event(run, false, true); }},
       {"reused_event_behind_long", [](Run& run) { reused_event(run, true, true); }},
       {"event_awaited_twice", [](Run& run) { reused_event(run, false, false); }},
       {"own_stream_waits_for_host", own_stream_waits_for_host},
       {"behind_graphs", behind_graphs},
       {"short_then_long", short_then_long},
       {"many_streams", many_streams},
       {"free_beside_capture", free_beside_capture},
       {"aligned_parameter", aligned_parameter},
       {"attributes", [](Run& run) { with_attributes(run, false); }},
       {"overlap_attribute", [](Run& run) { with_attributes(run, true); }},
       {"plain", churn_after([](Run&) {})},
       {"failed_export", churn_after(fail_to_export)},
       {"managed_pool", churn_after(allocate_from_managed_pool)},
       {"managed_variable", churn_after([](Run&) { load_managed_variable(false); })},
       {"linked_managed_variable", churn_after([](Run&) { load_managed_variable(true); })},
       {"capture_beside_own_streams", capture_beside_own_streams},
       {"cupti_loaded", churn_after([](Run& run) { call_cupti(run, "cuptiGetVersion"); })},
       {"cupti_started", churn_after([](Run& run) { call_cupti(run, "cuptiSubscribe"); })}});
}
