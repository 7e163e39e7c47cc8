// Kernels whose CTAs wait for something: each other, another kernel, the host. Stopping some CTAs of these
// and waiting for the rest would wait for ever.
#include <cooperative_groups.h>

#include <chrono>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <utility>

#include "tests/scenarios/programs/program.cuh"

using sample::check;
using sample::DeviceArray;
using scenario::Job;
using scenario::Run;
using scenario::Walker;

// Few enough for any device to hold at once.
constexpr unsigned kCooperatingCtas = 4;

__global__ void grid_sync(Job job, uint32_t* rings) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  const unsigned size = gridDim.x * blockDim.x;
  const unsigned me = blockIdx.x * blockDim.x + threadIdx.x;
  Walker walker(job);
  for (unsigned trip = 0; trip < job.trips; ++trip) {
    rings[(~trip & 1) * size + me] = walker.step(trip, rings[(trip & 1) * size + (me + blockDim.x) % size]);
    grid.sync();
  }
  walker.end();
}

// The lock is held for many trips, so a freeze is likely to find it held.
__global__ void spin_lock(Job job, int* lock, volatile uint32_t* guarded) {
  Walker walker(job);
  while (atomicCAS(lock, 0, 1) != 0) __nanosleep(100);
  __threadfence();
  uint32_t sum = *guarded;
  for (unsigned trip = 0; trip < job.trips; ++trip) sum += walker.step(trip, 1);
  *guarded = sum;
  __threadfence();
  atomicExch(lock, 0);
  walker.end();
}

// CTAs take tickets as they start, work side by side, and then add their parts in the order of their tickets.
__global__ void in_turn(Job job, unsigned* tickets, volatile unsigned* serving, volatile uint32_t* sums) {
  __shared__ unsigned ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
  __syncthreads();
  Walker walker(job, ticket * blockDim.x + threadIdx.x);
  uint32_t part = 0;
  for (unsigned trip = 0; trip < scenario::trips_of_cta(ticket, job.trips); ++trip)
    part = walker.step(trip, 1);
  if (threadIdx.x == 0)
    while (*serving != ticket) __nanosleep(100);
  __syncthreads();
  sums[threadIdx.x] = sums[threadIdx.x] * 31 + part;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) *serving = ticket + 1;
  walker.end();
}

__global__ void raise_flag_at_end(Job job, int* flag) {
  Walker walker(job);
  for (unsigned trip = 0; trip < job.trips; ++trip) walker.step(trip, 1);
  walker.end();
  atomicExch(flag, 1);
}

__global__ void wait_for_flag(Job job, const volatile int* flag) {
  Walker walker(job);
  while (*flag == 0) __nanosleep(1000);
  walker.end();
}

__global__ void pass_flag_on(Job job, const volatile int* awaited, volatile int* raised,
                             volatile int* started) {
  Walker walker(job);
  if (threadIdx.x == 0) {
    *started = 1;
    while (*awaited == 0) __nanosleep(1000);
    *raised = 1;
  }
  __syncthreads();
  walker.end();
}

__global__ void produce(Job job, volatile int* started, int* done) {
  *started = 1;
  __threadfence_system();
  if (threadIdx.x == 0) {
    Walker walker(job, blockIdx.x);
    for (unsigned trip = 0; trip < job.trips; ++trip) walker.step(trip, 1);
    walker.end();
    atomicAdd(done, 1);
  }
  __syncthreads();
}

__global__ void consume(const volatile int* done, int wanted) {
  while (threadIdx.x == 0 && *done < wanted) __nanosleep(1000);
  __syncthreads();
}

__global__ void count_up(uint32_t* count) { ++*count; }

namespace {

unsigned no_trips(unsigned, unsigned, unsigned) { return 0; }

// Runs `algorithm(scratch, scratch_bytes, in, out, count)` from CUB, and compares with `on_host`.
template <class Algorithm, class OnHost>
void run_cub(Run& run, Algorithm algorithm, OnHost on_host) {
  std::vector<uint32_t> values(std::min(size_t{run.trips} * 64, size_t{1} << 24));
  for (size_t i = 0; i < values.size(); ++i) values[i] = sample::scramble(i);
  const DeviceArray<uint32_t> in(values), out(values.size());
  const int count = static_cast<int>(values.size());
  size_t bytes = 0;
  check(algorithm(nullptr, bytes, in.get(), out.get(), count), "size CUB's scratch");
  const DeviceArray<char> scratch(bytes);
  for (size_t done = 0; done < size_t{run.trips} * 64; done += count) {
    check(algorithm(scratch.get(), bytes, in.get(), out.get(), count), "CUB");
    if (done == 0) run.launched();
  }
  const std::vector<uint32_t> result = out.download();
  on_host(values);
  run.expect(result == values, "CUB's result differs from the host's");
  run.record(result);
}

void run_cub_scan(Run& run) {
  run_cub(
      run,
      [](void* scratch, size_t& bytes, auto... rest) {
        return cub::DeviceScan::InclusiveSum(scratch, bytes, rest...);
      },
      [](auto& values) { std::partial_sum(values.begin(), values.end(), values.begin()); });
}

void run_cub_sort(Run& run) {
  run_cub(
      run,
      [](void* scratch, size_t& bytes, auto... rest) {
        return cub::DeviceRadixSort::SortKeys(scratch, bytes, rest...);
      },
      [](auto& values) { std::sort(values.begin(), values.end()); });
}

void run_grid_sync(Run& run) {
  Job job = run.job(kCooperatingCtas, 32, scenario::same_in_grid);
  const DeviceArray<uint32_t> rings(std::vector<uint32_t>(2 * kCooperatingCtas * 32, 1));
  uint32_t* address = rings.get();
  void* arguments[] = {&job, &address};
  check(cudaLaunchCooperativeKernel(grid_sync, kCooperatingCtas, 32, arguments), "cooperative launch");
  run.launched();
}

// Two launches that are cooperative by their attributes, and behind them one that the GPU has no room for.
void run_grid_syncs_in_a_row(Run& run) {
  const Job first = run.job(kCooperatingCtas, 32, scenario::same_in_grid);
  const Job second = run.job(kCooperatingCtas, 32, scenario::same_in_grid);
  const DeviceArray<uint32_t> rings(std::vector<uint32_t>(2 * kCooperatingCtas * 32, 1));
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeCooperative;
  attributes[0].val.cooperative = 1;
  attributes[1].id = cudaLaunchAttributePriority;
  const auto launch = [&](unsigned ctas, const Job& job) {
    const cudaLaunchConfig_t config{ctas, 32, 0, nullptr, attributes, 2};
    return cudaLaunchKernelEx(&config, grid_sync, job, rings.get());
  };
  check(launch(kCooperatingCtas, first), "first launch");
  check(launch(kCooperatingCtas, second), "second launch");
  run.launched();
  run.expect(launch(1 << 20, second) == cudaErrorCooperativeLaunchTooLarge, "a huge grid was not refused");
  cudaGetLastError();
}

void run_spin_lock(Run& run) {
  constexpr unsigned kCtas = 6;
  const DeviceArray<int> lock(std::vector<int>(1));
  const DeviceArray<uint32_t> guarded(std::vector<uint32_t>(1));
  spin_lock<<<kCtas, 1>>>(run.job(kCtas, 1, scenario::same_in_grid), lock.get(), guarded.get());
  run.launched();
  run.record(guarded.download());
}

void run_in_turn(Run& run) {
  constexpr unsigned kThreads = 40;
  const Job job = run.job(run.ctas, kThreads);
  const DeviceArray<unsigned> counters(std::vector<unsigned>(2));
  const DeviceArray<uint32_t> sums{std::vector<uint32_t>(kThreads)};
  in_turn<<<run.ctas, kThreads>>>(job, counters.get(), counters.get() + 1, sums.get());
  run.launched();
  run.record(sums.download());
}

// The kernel that can be frozen is the one that the other waits for.
void run_handoff(Run& run) {
  const Job producer = run.job(1, 32, scenario::same_in_grid), consumer = run.job(1, 1, no_trips);
  const DeviceArray<int> flag(std::vector<int>(1));
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream), "cudaStreamCreate");
  raise_flag_at_end<<<1, 32, 0, streams[0]>>>(producer, flag.get());
  wait_for_flag<<<1, 1, 0, streams[1]>>>(consumer, flag.get());
  run.launched();
}

// A long kernel with a small one that waits behind it, which gives their stream other pools.
void run_long_then_lock(Run& run) {
  const Job first = run.job(4, 64, scenario::same_in_grid), second = run.job(1, 1, no_trips);
  const DeviceArray<int> flag(std::vector<int>(1));
  raise_flag_at_end<<<4, 64>>>(first, flag.get());
  wait_for_flag<<<1, 1>>>(second, flag.get());
  run.launched();
}

// The consumer has more CTAs than the GPU has room for, and would take the producer's place if it could. More
// launches than a driver's queue holds are lined up behind it.
void run_crowd(Run& run) {
  constexpr unsigned kCrowd = 24, kThreads = 1024, kFollowers = 1500;
  const Job producer = run.job(1, kThreads, no_trips), consumer = run.job(kCrowd, kThreads, no_trips);
  const DeviceArray<uint32_t> count(std::vector<uint32_t>(1));
  int* flags = nullptr;
  check(cudaHostAlloc(&flags, 3 * sizeof(int), cudaHostAllocMapped), "cudaHostAlloc");
  volatile int* shared = flags;
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream), "cudaStreamCreate");
  const DeviceArray<scenario::Tally> scratch(kCrowd * kThreads);
  // The first round loads the kernels, which may have to wait for all that runs.
  for (const bool is_rehearsal : {true, false}) {
    shared[0] = shared[1] = is_rehearsal;
    shared[2] = 0;
    const Job rehearsal{scratch.get(), 0};
    pass_flag_on<<<1, kThreads, 0, streams[1]>>>(is_rehearsal ? rehearsal : producer, flags, flags + 1,
                                                 flags + 2);
    while (shared[2] == 0) usleep(1000);
    pass_flag_on<<<kCrowd, kThreads, 0, streams[0]>>>(is_rehearsal ? rehearsal : consumer, flags + 1,
                                                      flags + 2, flags + 2);
    count_up<<<1, 1, 0, streams[0]>>>(count.get());
    if (is_rehearsal) check(cudaDeviceSynchronize(), "rehearsal");
  }
  for (unsigned i = 0; i < kFollowers / 2; ++i) count_up<<<1, 1, 0, streams[0]>>>(count.get());
  run.launched();
  run.await_end_of_input();
  shared[0] = 1;
  for (unsigned i = 0; i < kFollowers / 2; ++i) count_up<<<1, 1, 0, streams[0]>>>(count.get());
  check(cudaDeviceSynchronize(), "kernel");
  run.expect(count.download()[0] == kFollowers + 2, "a launch was lost or made twice");
}

enum class Consumer { kernel, graph, late, destroyed };

// The consumer would fill the GPU, and spins until the producer has ended. It is launched only once that
// runs; a late one, only once a checkpoint has been asked for as well.
void run_consumer(Run& run, Consumer form) {
  constexpr unsigned kProducers = 2, kThreads = 1024;
  int multiprocessors = 0;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0), "attribute");
  const Job job = run.job(kProducers, 1, scenario::same_in_grid);
  const DeviceArray<scenario::Tally> scratch(kProducers);
  const DeviceArray<int> done(std::vector<int>(1));
  int* started = nullptr;
  check(cudaHostAlloc(&started, sizeof(int), cudaHostAllocMapped), "cudaHostAlloc");
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream), "cudaStreamCreate");
  const auto launch_consumer = [&] {
    consume<<<4 * multiprocessors, kThreads, 0, streams[1]>>>(done.get(), 2 * kProducers);
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal), "begin capture");
  launch_consumer();
  check(cudaStreamEndCapture(streams[1], &graph), "end capture");
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiate");
  // These load the kernels, which may have to wait for all that runs.
  produce<<<kProducers, kThreads, 0, streams[0]>>>({scratch.get(), 0}, started, done.get());
  consume<<<4 * multiprocessors, kThreads, 0, streams[1]>>>(done.get(), 0);
  check(cudaDeviceSynchronize(), "rehearsal");

  *started = 0;
  produce<<<kProducers, kThreads, 0, streams[0]>>>(job, started, done.get());
  while (*static_cast<volatile int*>(started) == 0) usleep(100);
  if (form == Consumer::late) {
    run.launched();
    // A freeze ends no query, but keeps it waiting for as long as the checkpoint takes.
    const cudaStream_t idle = streams[1];
    for (auto last = std::chrono::steady_clock::now(); cudaStreamQuery(streams[0]) == cudaErrorNotReady;) {
      check(cudaStreamQuery(idle), "query");
      const auto now = std::chrono::steady_clock::now();
      if (now - std::exchange(last, now) > std::chrono::milliseconds(5)) break;
    }
  }
  form == Consumer::graph ? check(cudaGraphLaunch(executable, streams[1]), "graph") : launch_consumer();
  if (form == Consumer::destroyed) check(cudaStreamDestroy(streams[1]), "cudaStreamDestroy");
  if (form != Consumer::late) run.launched();
  check(cudaDeviceSynchronize(), "kernel");
}

// The kernel runs until the program's input ends.
void run_restless(Run& run) {
  int* flag = nullptr;
  check(cudaHostAlloc(&flag, sizeof(*flag), cudaHostAllocMapped), "cudaHostAlloc");
  *flag = 0;
  wait_for_flag<<<1, 1>>>(run.job(1, 1, no_trips), flag);
  run.launched();
  run.await_end_of_input();
  *static_cast<volatile int*>(flag) = 1;
}

}  // namespace

int main(int argc, char** argv) {
  return scenario::main(
      argc, argv,
      {{"cub_scan", run_cub_scan},
       {"cub_sort", run_cub_sort},
       {"grid_sync", run_grid_sync},
       {"grid_syncs_in_a_row", run_grid_syncs_in_a_row},
       {"spin_lock", run_spin_lock},
       {"in_turn", run_in_turn},
       {"handoff", run_handoff},
       {"long_then_lock", run_long_then_lock},
       {"crowd", run_crowd},
       {"consumer", [](Run& run) { run_consumer(run, Consumer::kernel); }},
       {"consumer_in_graph", [](Run& run) { run_consumer(run, Consumer::graph); }},
       {"consumer_in_destroyed_stream", [](Run& run) { run_consumer(run, Consumer::destroyed); }},
       {"late_consumer", [](Run& run) { run_consumer(run, Consumer::late); }},
       {"restless", run_restless}});
}
