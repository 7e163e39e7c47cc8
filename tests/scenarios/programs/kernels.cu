// Kernels that each keep their state somewhere else, and host code that does not wait for them.
#include "tests/scenarios/programs/program.cuh"

using sample::check;
using sample::DeviceArray;
using scenario::Job;
using scenario::Run;
using scenario::Tally;
using scenario::trips_of_cta;
using scenario::Walker;

// One whole warp and part of another.
constexpr unsigned kThreads = 40;

// Each trip takes what a neighbour left in shared memory.
__global__ void single_cta(Job job) {
  __shared__ uint32_t ring[2][kThreads];
  Walker walker(job);
  ring[0][threadIdx.x] = threadIdx.x;
  for (unsigned trip = 0; trip < job.trips; ++trip) {
    __syncthreads();
    ring[~trip & 1][threadIdx.x] = walker.step(trip, ring[trip & 1][(threadIdx.x + 7) % kThreads]);
  }
  walker.end();
}

// Thread 0 is among those that never enter the loop.
__host__ __device__ unsigned trips_before_return(unsigned cta, unsigned thread, unsigned trips) {
  return trips_of_cta(cta, trips) * (thread % 4) / 3;
}

__global__ void early_return(Job job) {
  Walker walker(job);
  const unsigned last = trips_before_return(blockIdx.x, threadIdx.x, job.trips);
  if (last == 0) return walker.end();
  for (unsigned trip = 0; trip < job.trips; ++trip) {
    if (trip == last) return walker.end();
    walker.step(trip, last);
  }
  walker.end();
}

unsigned trips_after_first_warp(unsigned cta, unsigned thread, unsigned trips) {
  return thread < 32 ? 0 : trips_of_cta(cta, trips);
}

// The first warp fills shared memory and returns; the rest go on through barriers.
__global__ void returned_warp(Job job) {
  __shared__ uint32_t words[32];
  Walker walker(job);
  if (threadIdx.x < 32) words[threadIdx.x] = sample::scramble(blockIdx.x + threadIdx.x);
  __syncthreads();
  if (threadIdx.x < 32) return walker.end();
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    const uint32_t state = walker.step(trip, words[(threadIdx.x + 5) % 32]);
    __syncthreads();
    words[(threadIdx.x + trip) % 32] += state;
    __syncthreads();
  }
  walker.end();
}

// A pointer into the array is live from one trip to the next.
__global__ void local_array(Job job) {
  constexpr unsigned kWords = 23;
  uint32_t words[kWords];
  Walker walker(job);
  for (unsigned i = 0; i < kWords; ++i) words[i] = sample::scramble(threadIdx.x + i);
  uint32_t* cursor = words;
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    const uint32_t state = walker.step(trip, *cursor);
    *cursor = state;
    cursor = words + state % kWords;
  }
  walker.end();
}

// Two buffers that change places, then a few odd bytes, beside some static shared memory.
constexpr unsigned kOddBytes = 3;
constexpr unsigned kDynamicBytes = 2 * kThreads * sizeof(uint32_t) + kOddBytes;

__global__ void dynamic_shared(Job job) {
  extern __shared__ uint32_t buffers[];
  __shared__ uint16_t salts[5];
  uint32_t* from = buffers;
  uint32_t* to = buffers + blockDim.x;
  auto* odd = reinterpret_cast<uint8_t*>(buffers + 2 * blockDim.x);
  Walker walker(job);
  from[threadIdx.x] = blockIdx.x ^ threadIdx.x;
  if (threadIdx.x < 5) salts[threadIdx.x] = 1000 + blockIdx.x + threadIdx.x;
  if (threadIdx.x < kOddBytes) odd[threadIdx.x] = 1 + blockIdx.x + threadIdx.x;
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    __syncthreads();
    to[threadIdx.x] =
        walker.step(trip, from[blockDim.x - 1 - threadIdx.x] + salts[trip % 5] + odd[trip % kOddBytes]);
    uint32_t* const spent = from;
    from = to;
    to = spent;
  }
  walker.end();
}

// A callee reads the coordinates too, and must see the original launch's.
__device__ __noinline__ unsigned linear_cta() {
  return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

__global__ void grid_3d(Job job) {
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  Walker walker(job, linear_cta() * blockDim.x * blockDim.y * blockDim.z + thread);
  const unsigned trips = trips_of_cta(linear_cta(), job.trips);
  for (unsigned trip = 0; trip < trips; ++trip) {
    walker.step(trip, blockIdx.x * 3 + blockIdx.y * trip + (blockIdx.z << (trip % 8)) + gridDim.z);
  }
  walker.step(trips, linear_cta() + gridDim.x * 64 + gridDim.y);
  walker.end();
}

unsigned one_trip_more(unsigned cta, unsigned, unsigned trips) { return trips_of_cta(cta, trips) + 1; }

__constant__ uint32_t keys[4] = {1, 2, 3, 4};
__device__ uint32_t offsets[3] = {10, 20, 30};
__device__ uint32_t total = 7;

__global__ void variables(Job job) {
  Walker walker(job);
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    atomicAdd(&total, walker.step(trip, keys[trip % 4] + offsets[trip % 3]));
  }
  walker.end();
}

// Reads all of `input`, from its end, so it notices a producer that is only part done and a buffer that is
// gone.
__global__ void consume(Job job, const Tally* input, unsigned count) {
  Walker walker(job);
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    walker.step(trip, input[count - 1 - (trip * blockDim.x + threadIdx.x) % count].state);
  }
  walker.end();
}

__device__ __noinline__ float drift(float x, uint32_t noise) { return x * 0.75f + (noise >> 8) * 0x1p-24f; }

// Nested loops, with live values of every width and a product that is fused into a sum.
__global__ void nested(Job job) {
  Walker walker(job);
  const unsigned trips = trips_of_cta(blockIdx.x, job.trips);
  double mean = 0;
  uint64_t wide = threadIdx.x;
  bool flip = false;
  for (unsigned trip = 0, run = 3; trip < trips; run *= 4) {
    float level = run;
    for (const unsigned end = min(trips, trip + run); trip < end; ++trip) {
      const uint32_t state =
          walker.step(trip, __float_as_uint(level) + __double2loint(mean) + (wide >> 40) + flip);
      level = drift(level, state);
      wide = wide * 3 + state;
      flip ^= state > 0x70000000;
    }
    mean = mean * 0.9 + level;
  }
  walker.end();
}

__host__ __device__ unsigned divergent_trips(unsigned cta, unsigned thread, unsigned trips) {
  return trips_of_cta(cta, trips) * (thread % 3 + (thread < 32 ? 0 : 1)) / 3;
}

// While some threads are still in the loop, others wait at the barrier behind it.
__global__ void divergent(Job job) {
  __shared__ uint32_t words[kThreads];
  Walker walker(job);
  words[threadIdx.x] = sample::scramble(threadIdx.x);
  __syncthreads();
  const unsigned trips = divergent_trips(blockIdx.x, threadIdx.x, job.trips);
  for (unsigned trip = 0; trip < trips; ++trip) words[threadIdx.x] = walker.step(trip, words[threadIdx.x]);
  __syncthreads();
  walker.step(trips, words[(threadIdx.x + 1) % kThreads]);
  walker.end();
}

__host__ __device__ unsigned odd_threads_trips(unsigned cta, unsigned thread, unsigned trips) {
  return thread % 2 * divergent_trips(cta, thread, trips);
}

// Half of the threads wait at the barrier for the others to return, so there is no place where all gather.
__global__ void loops_then_returns(Job job) {
  Walker walker(job);
  const unsigned trips = odd_threads_trips(blockIdx.x, threadIdx.x, job.trips);
  if (threadIdx.x % 2 == 1) {
    for (unsigned trip = 0; trip < trips; ++trip) walker.step(trip, 1);
    return walker.end();
  }
  __syncthreads();
  walker.end();
}

unsigned divergent_trips_and_one(unsigned cta, unsigned thread, unsigned trips) {
  return divergent_trips(cta, thread, trips) + 1;
}

namespace {

template <unsigned SharedBytes = 0>
auto launch_once(void (*kernel)(Job), unsigned threads, scenario::TripCount count = scenario::same_in_cta) {
  return [=](Run& run) {
    kernel<<<run.ctas, threads, SharedBytes>>>(run.job(run.ctas, threads, count));
    run.launched();
  };
}

void run_single_cta(Run& run) {
  single_cta<<<1, kThreads>>>(run.job(1, kThreads, scenario::same_in_grid));
  run.launched();
}

void run_grid_3d(Run& run) {
  grid_3d<<<dim3(2, 2, run.ctas / 4), dim3(3, 2, 4)>>>(run.job(run.ctas, 24, one_trip_more));
  run.launched();
}

// The host changes both kinds of variable between two launches, and reads one back.
void run_variables(Run& run) {
  const Job first = run.job(run.ctas / 2, 32), second = run.job(run.ctas, 32);
  const uint32_t changed[3] = {101, 202, 303};
  variables<<<run.ctas / 2, 32>>>(first);
  run.launched();
  check(cudaMemcpyToSymbol(keys, changed, sizeof(changed), sizeof(uint32_t)), "set the keys");
  check(cudaMemcpyToSymbol(offsets, changed, sizeof(changed)), "set the offsets");
  variables<<<run.ctas, 32>>>(second);
  uint32_t sum = 0;
  check(cudaMemcpyFromSymbol(&sum, total, sizeof(sum)), "read the total");
  run.record({sum});
}

constexpr unsigned kInputs = 256;

std::vector<Tally> some_input(uint32_t seed) {
  std::vector<Tally> input(kInputs);
  for (unsigned i = 0; i < kInputs; ++i) input[i].state = sample::scramble(seed + i);
  return input;
}

// Only cudaFree's own wait keeps the kernel's input alive. The next allocation is likely to take its place.
void run_free_behind(Run& run) {
  const Job job = run.job(run.ctas, 32);
  {
    const DeviceArray<Tally> input(some_input(1));
    consume<<<run.ctas, 32>>>(job, input.get(), kInputs);
    run.launched();
  }
  const DeviceArray<Tally> scribble(some_input(2));
}

// Only the legacy stream's implicit ordering makes the second kernel wait for the first.
void run_dependent(Run& run) {
  const unsigned ctas = run.ctas / 2;
  const Job jobs[] = {run.job(ctas, 32), run.job(ctas, 32), run.job(ctas, 32)};
  const DeviceArray<Tally> input(some_input(1));
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream), "cudaStreamCreate");
  consume<<<ctas, 32, 0, stream>>>(jobs[0], input.get(), kInputs);
  run.launched();
  consume<<<ctas, 32>>>(jobs[1], jobs[0].tallies, ctas * 32);
  consume<<<ctas, 32>>>(jobs[2], jobs[1].tallies, ctas * 32);
  check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
  check(cudaStreamDestroy(stream), "cudaStreamDestroy");
}

}  // namespace

int main(int argc, char** argv) {
  return scenario::main(argc, argv,
                        {{"single_cta", run_single_cta},
                         {"early_return", launch_once(early_return, kThreads, trips_before_return)},
                         {"returned_warp", launch_once(returned_warp, 64, trips_after_first_warp)},
                         {"local_array", launch_once(local_array, 32)},
                         {"dynamic_shared", launch_once<kDynamicBytes>(dynamic_shared, kThreads)},
                         {"grid_3d", run_grid_3d},
                         {"variables", run_variables},
                         {"free_behind", run_free_behind},
                         {"dependent", run_dependent},
                         {"nested", launch_once(nested, 32)},
                         {"loops_then_returns", launch_once(loops_then_returns, kThreads, odd_threads_trips)},
                         {"divergent", launch_once(divergent, kThreads, divergent_trips_and_one)}});
}
