// Kernels with atomics, clocks and grid barriers, as nvcc compiles them: some wait for other CTAs, and some
// only look as if they did. Each takes what a hkc::test::Job passes.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t n)

namespace cg = cooperative_groups;

__device__ uint32_t next_item;
__device__ uint32_t detected;
__device__ int gate;

namespace {

constexpr uint32_t kCounter = 3000;  // Offsets in `out`, past the threads' results.
constexpr uint32_t kZero = 3001;
constexpr uint32_t kItems = 1024;

__device__ __forceinline__ uint32_t thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __forceinline__ uint32_t work(uint32_t state, uint32_t trips) {
#pragma unroll 1
  for (uint32_t i = 0; i < trips; ++i) state = (state ^ (state >> 7)) * 69069 + i;
  return state;
}

__device__ __noinline__ uint32_t work_apart(uint32_t state, uint32_t trips) { return work(state, trips); }
__device__ __noinline__ void give_back(uint32_t* counter) { atomicSub(counter, 1); }
__device__ __noinline__ void pause_apart() { asm volatile("" ::: "memory"); }
__device__ __noinline__ uint32_t poll_apart(uint32_t* flag) { return atomicOr(flag, 0); }
__device__ __noinline__ void sync_apart() { cg::this_grid().sync(); }
__device__ __noinline__ void sync_by_reference(const cg::grid_group& grid) { grid.sync(); }
__device__ __noinline__ long long clock_apart() { return clock64(); }

__device__ __forceinline__ uint64_t time_of_day() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// One step of a solver on a ring, which reads what another CTA wrote in the step before.
__device__ __forceinline__ void relax(uint32_t* out, uint32_t step) {
  const uint32_t size = gridDim.x * blockDim.x;
  out[(~step & 1) * size + thread()] =
      work(out[(step & 1) * size + (thread() + blockDim.x) % size], 3) + thread();
}

}  // namespace

KERNEL(tallies_up_to_a_loaded_bound) {
  for (uint32_t i = 0; i < n + out[kZero]; ++i) atomicAdd(&out[work(thread(), i % 4) % 256], 1);
}

KERNEL(calls_up_to_a_loaded_bound) {
  for (uint32_t i = 0; i < n + out[kZero]; ++i) atomicAdd(&out[work_apart(thread(), i % 4) % 256], 1);
}

KERNEL(scatters) {
  for (uint32_t row = thread(); row < 600; row += gridDim.x * blockDim.x)
    for (uint32_t j = row; j < row + in[row] % n; ++j) atomicAdd(&out[in[j] % 256], in[row]);
}

KERNEL(tallies_in_shared_memory) {
  __shared__ uint32_t bins[64];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (uint32_t i = 0; i < n + out[kZero]; ++i) atomicAdd(&bins[in[i] % 64], ++out[1000 + thread()]);
  __syncthreads();
  out[thread()] += bins[threadIdx.x];
}

// It would stop early if its list of detected photons were full, and reports its progress.
KERNEL(transports_photons) {
  uint32_t random = thread();
  float weight = 1;
  for (uint32_t photon = 0; photon < n / 8;) {
    random = random * 1664525 + 1013904223;
    weight *= 0.5F + (in[random >> 24] % 64) / 256.0F;
    atomicAdd(&out[random >> 24], static_cast<uint32_t>(weight * 1000));
    if (weight > 0.01F) continue;
    if (out[kCounter] >= 1000000) break;
    atomicAdd(&out[kCounter], 1);
    if (thread() == 0)
      *static_cast<volatile uint32_t*>(&detected) = *static_cast<volatile uint32_t*>(&detected) + 1;
    weight = 1;
    ++photon;
  }
}

KERNEL(threads_draw_tickets) {
  for (uint32_t i; (i = atomicAdd(&next_item, 1)) < kItems;) out[i] += work(i, in[i] % n);
}

KERNEL(warps_draw_tickets) {
  while (true) {
    uint32_t first = 0;
    if (threadIdx.x % 32 == 0) first = atomicAdd(&next_item, 32);
    first = __shfl_sync(~0U, first, 0);
    if (first >= kItems) break;
    out[first + threadIdx.x % 32] += work(first, n);
  }
}

KERNEL(ctas_draw_tickets) {
  __shared__ uint32_t tile[64];
  __shared__ uint32_t item;
  while (true) {
    if (threadIdx.x == 0) item = atomicAdd(&next_item, 1);
    __syncthreads();
    const uint32_t own = item;
    if (own >= kItems / 64 + out[kZero]) break;
    tile[threadIdx.x] = work(own + threadIdx.x, n);
    __syncthreads();
    out[own * 64 + threadIdx.x] += tile[63 - threadIdx.x];
  }
}

KERNEL(tickets_count_down) {
  for (int left; (left = atomicSub(&gate, 1)) > -static_cast<int>(kItems);) out[-left] += work(left, n);
}

KERNEL(tickets_with_a_call_and_a_fence) {
  for (uint32_t i; (i = atomicAdd(&next_item, 1)) < kItems;) {
    out[i] += work_apart(i, n);
    __threadfence();
    atomicAdd(&detected, 1);
  }
}

KERNEL(measures_cycles) {
  const long long start = clock_apart();
  out[thread()] += work(thread(), n * 8);
  out[thread()] += static_cast<unsigned long long>(clock64() - start) > 100'000'000;
}

// The first thread's reading is the others' deadline.
KERNEL(pauses_for_cycles) {
  __shared__ long long start;
  if (threadIdx.x == 0) start = clock64();
  __syncthreads();
  const long long deadline = start + 100 * n;
  long long now = 0;
  while ((now = clock64()) < deadline) continue;
  out[thread()] += now - deadline < 100'000'000;
}

KERNEL(reports_the_time) {
  const uint64_t start = time_of_day();
  out[thread()] += work(thread(), n);
  out[kCounter] = time_of_day() - start;
}

KERNEL(times_out) {
  for (const uint64_t start = time_of_day(); time_of_day() - start < n;) out[thread()] = work(thread(), 3);
}

KERNEL(polls_by_adding_zero) {
  while (atomicAdd(&next_item, 0) < n) continue;
}

KERNEL(polls_by_adding_a_parameter) {
  while (atomicAdd(&next_item, n) < gridDim.x) continue;
}

KERNEL(polls_beside_a_tally) {
  while (out[kCounter] < n) atomicAdd(&out[kCounter], in[0]);
}

KERNEL(polls_floats_beside_a_tally) {
  while (reinterpret_cast<float*>(out)[kCounter] * 0.5F < n) atomicAdd(&out[in[0]], 1);
}

KERNEL(scans_flags_beside_a_tally) {
  for (uint32_t i = 0; i < gridDim.x; i += out[kCounter + i] != 0) out[thread()] = atomicAdd(&out[in[0]], 1);
}

KERNEL(polls_through_another_warp) {
  __shared__ volatile uint32_t seen;
  __shared__ volatile uint32_t done;
  seen = done = 0;
  __syncthreads();
  if (threadIdx.x < 32) {
    while (done == 0) seen = *static_cast<volatile uint32_t*>(out);
  } else {
    while (seen == 0) continue;
    done = 1;
  }
}

KERNEL(polls_by_an_async_copy) {
  __shared__ uint32_t seen[64];
  do {
    __pipeline_memcpy_async(&seen[threadIdx.x], out, sizeof *out);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  } while (seen[threadIdx.x] == 0);
}

KERNEL(polls_through_two_names) {
  extern __shared__ uint32_t written[];
  extern __shared__ uint32_t read[];
  do {
    __syncthreads();
    if (threadIdx.x == 0) written[0] = *static_cast<volatile uint32_t*>(out);
    __syncthreads();
  } while (read[0] == 0);
}

KERNEL(polls_through_a_tally) {
  for (uint32_t round = 1; round < n; ++round) {
    if (*static_cast<volatile uint32_t*>(out) != 0) atomicAdd(&out[round], 1);
    __syncthreads();
    if (out[round] == blockDim.x) break;
  }
}

KERNEL(polls_through_global_memory) {
  while (out[thread()] == 0) {
    if (atomicOr(&next_item, 0) >= n) out[thread()] = 1;
    atomicAdd(&out[in[0]], 1);
  }
}

KERNEL(acquires_and_then_loads) {
  for (uint32_t i = 0; out[kCounter + i % 4] == 0; ++i) {
    [[maybe_unused]] uint32_t ignored = 0;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(ignored) : "l"(in) : "memory");
    out[thread()] = i;
  }
}

KERNEL(pauses_in_a_call) {
  for (uint32_t i = 0; out[kCounter + i % 4] == 0; ++i) {
    out[thread()] = i;
    pause_apart();
  }
}

KERNEL(polls_in_a_call) {
  for (uint32_t i = 0; poll_apart(out + i % 4) == 0; ++i) out[thread()] = i;
}

KERNEL(takes_a_ticket_lock) {
  for (uint32_t i; (i = atomicAdd(&next_item, 1)) < n;) {
    while (atomicAdd(&detected, 0) != i) continue;
    atomicAdd(&detected, 1);
  }
}

KERNEL(takes_a_semaphore) {
  while (atomicAdd(&next_item, 1) >= n) atomicSub(&next_item, 1);
}

KERNEL(takes_each_step_back) {
  while (atomicAdd(&out[in[0]], 1) < n) atomicSub(&out[in[0]], 1);
}

KERNEL(takes_each_step_back_in_a_call) {
  while (atomicAdd(&out[kCounter], 1) < n) give_back(&out[kCounter]);
}

KERNEL(reads_past_a_writer) {
  while (atomicAdd(&gate, 1) < 0) continue;
}

KERNEL(backs_off_between_draws) {
  while (atomicAdd(&next_item, 1) < n) __nanosleep(100);
}

KERNEL(draws_up_to_a_moving_tail) {
  for (uint32_t i; (i = atomicAdd(&next_item, 1)) < *static_cast<volatile uint32_t*>(&detected);) out[i] = i;
}

KERNEL(draws_until_a_slot_is_filled) {
  while (static_cast<volatile uint32_t*>(out)[atomicAdd(&next_item, 1) % n] == 0) continue;
}

KERNEL(consumes_what_is_produced) {
  bool has_item = false;
  for (uint32_t i = 0; has_item || (i = atomicAdd(&next_item, 1)) < n;) {
    has_item = atomicExch(&out[i], 0) == 0;
    if (!has_item) out[kItems + i] = work(i, n);
  }
}

KERNEL(steps_in_time) {
  const cg::grid_group grid = cg::this_grid();
  for (uint32_t step = 0; step < n; ++step) {
    relax(out, step);
    grid.sync();
  }
}

// The first CTA has work of its own between two barriers, and the loop ends on what that found.
KERNEL(converges_as_a_grid) {
  __shared__ uint32_t history[64];
  history[threadIdx.x] = 0;
  for (uint32_t step = 0;; ++step) {
    relax(out, step);
    history[threadIdx.x] = history[threadIdx.x] * 3 + step;
    cg::this_grid().sync();
    if (thread() == 0) out[kCounter] = step >= n;
    cg::this_grid().sync();
    if (out[kCounter] != 0) break;
  }
  out[1000 + thread()] += history[63 - threadIdx.x];
}

KERNEL(arrives_and_waits_later) {
  const cg::grid_group grid = cg::this_grid();
  uint32_t own = thread();
  for (uint32_t step = 0; step < n; ++step) {
    relax(out, step);
    auto token = grid.barrier_arrive();
    own = work(own, step % 5);
    grid.barrier_wait(std::move(token));
  }
  out[1000 + thread()] += own;
}

KERNEL(syncs_in_a_call) {
  for (uint32_t step = 0; step < n; ++step) {
    relax(out, step);
    sync_apart();
  }
}

KERNEL(locks_between_barriers) {
  for (uint32_t step = 0; step < n; ++step) {
    if (threadIdx.x == 0) {
      while (atomicCAS(&gate, 0, 1) != 0) continue;
      ++*static_cast<volatile uint32_t*>(&detected);
      atomicExch(&gate, 0);
    }
    cg::this_grid().sync();
  }
}

KERNEL(lends_its_grid) {
  for (uint32_t step = 0; step < n; ++step) sync_by_reference(cg::this_grid());
}

KERNEL(keeps_its_workspace) {
  for (uint32_t step = 0; step < n; ++step) {
    cg::this_grid().sync();
    asm volatile("mov.u32 %0, %%envreg2;" : "=r"(out[step]));
  }
}
