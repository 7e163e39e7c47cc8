// Legal kernels that a careless variant would make fault or hang, and ordinary ones that look like them. Each
// takes what a hkc::test::Job passes, and runs with 64 threads.
#include <cassert>
#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t n)
#define ROLLED _Pragma("unroll 1")

namespace {

constexpr uint32_t kFlags = 3000;  // Offsets in `out`, past the threads' results.
constexpr uint32_t kLock = 3100;

__device__ __forceinline__ uint32_t thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ uint32_t mix(uint32_t state, uint32_t input) { return state * 69069 + input; }

__device__ __forceinline__ uint32_t work(uint32_t state, uint32_t trips) {
  ROLLED for (uint32_t i = 0; i < trips; ++i) state = mix(state ^ (state >> 7), i);
  return state;
}

// Every thread meets the others n times: `split` times in the first loop, and the rest in the second.
template <class Meet>
__device__ __forceinline__ uint32_t in_two_loops(uint32_t n, uint32_t split, Meet meet) {
  uint32_t state = thread();
  uint32_t i = 0;
  ROLLED for (; i < split; ++i) state = mix(state, meet(state));
  ROLLED for (; i < n; ++i) state = mix(state * 5, meet(state));
  return state;
}

// Every thread meets the others at one instruction, in rounds of `length` trips.
template <class Meet>
__device__ __forceinline__ uint32_t in_rounds(uint32_t n, uint32_t length, Meet meet) {
  uint32_t state = thread();
  ROLLED for (uint32_t done = 0; done < n; done += length) {
    const uint32_t trips = min(length, n - done);
    ROLLED for (uint32_t i = 0; i < trips; ++i) state = mix(state, meet(state));
    state = state * 3 + done;
  }
  return state;
}

struct SyncWarp {
  __device__ uint32_t operator()(uint32_t) const { return __syncwarp(), 1; }
};
struct Shuffle {
  __device__ uint32_t operator()(uint32_t state) const { return __shfl_xor_sync(~0U, state, 1); }
};
struct Vote {
  __device__ uint32_t operator()(uint32_t state) const { return __any_sync(~0U, state >> 27 == 0); }
};
struct Barrier {
  __device__ uint32_t operator()(uint32_t) const { return __barrier_sync(0), 1; }
};
struct SyncThreads {
  __device__ uint32_t operator()(uint32_t) const { return __syncthreads(), 1; }
};

// A barrier for the whole grid, where `wait` returns once all the flags have reached a round.
template <class Wait>
__device__ __forceinline__ void across_grid(uint32_t* out, uint32_t n, Wait wait) {
  uint32_t* const flags = out + kFlags;
  const uint32_t round = flags[blockIdx.x] + 1;
  const uint32_t state = work(thread(), n * (1 + blockIdx.x));
  __syncthreads();
  if (threadIdx.x == 0) flags[blockIdx.x] = round;
  wait(flags, round);
  out[thread()] += state;
}

__device__ __forceinline__ void hold_lock(uint32_t* out, uint32_t n) {
  volatile uint32_t* const guarded = out + kLock + 1;
  __threadfence();
  *guarded = work(*guarded, n);
  __threadfence();
  atomicExch(out + kLock, 0);
}

__device__ __noinline__ void leave_if_set(const volatile uint32_t* flag, uint32_t round) {
  if (*flag >= round) asm volatile("exit;");
}

}  // namespace

KERNEL(syncwarps_pair) { out[thread()] += in_two_loops(n, n / 2 + threadIdx.x, SyncWarp()); }
KERNEL(shuffles_pair) { out[thread()] += in_two_loops(n, n / 2 + threadIdx.x, Shuffle()); }
KERNEL(votes_pair) { out[thread()] += in_two_loops(n, n / 2 + threadIdx.x, Vote()); }
KERNEL(barriers_pair) { out[thread()] += in_two_loops(n, n / 2 + threadIdx.x, Barrier()); }
KERNEL(shuffle_laps) { out[thread()] += in_rounds(n, n / 2 + threadIdx.x, Shuffle()); }
KERNEL(barrier_laps) { out[thread()] += in_rounds(n, n / 8 + threadIdx.x, Barrier()); }
KERNEL(syncthreads_laps) { out[thread()] += in_rounds(n, n / 8 + threadIdx.x / 32 * 7, SyncThreads()); }

// All lanes are in one loop, but some are a trip ahead.
KERNEL(syncwarp_skews) {
  uint32_t state = thread();
  if (in[thread()] % 2 != 0) __syncwarp();
  ROLLED for (uint32_t i = 0; i < n; ++i) state = mix(state, SyncWarp()(state));
  if (in[thread()] % 2 == 0) __syncwarp();
  out[thread()] += state;
}

// While some lanes work in the middle loop, the others wait for them in the first.
KERNEL(pair_around_loop) {
  uint32_t state = thread();
  uint32_t i = 0;
  ROLLED for (; i < n / 2 + threadIdx.x % 3; ++i) state = mix(state, Vote()(state));
  state = work(state, n);
  ROLLED for (; i < n; ++i) state = mix(state * 5, Vote()(state));
  out[thread()] += state;
}

KERNEL(lock_opens_loop) {
  if (threadIdx.x != 0) return;
  ROLLED for (uint32_t round = 0; round < 1 + n / 64; ++round) {
    while (atomicCAS(out + kLock, 0, 1) != 0) continue;
    hold_lock(out, n);
  }
}

KERNEL(lock_is_tried_each_trip) {
  if (threadIdx.x != 0) return;
  uint32_t round = 0;
  ROLLED while (true) {
    if (atomicCAS(out + kLock, 0, 1) != 0) continue;
    hold_lock(out, n);
    if (++round > n / 64) break;
  }
}

KERNEL(waits_at_barrier) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    while (__syncthreads_or(flags[threadIdx.x % gridDim.x] < round)) continue;
  });
}

KERNEL(waits_at_vote) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    while (__any_sync(~0U, flags[threadIdx.x % gridDim.x] < round)) __syncwarp();
  });
}

KERNEL(waits_through_broadcast) {
  __shared__ uint32_t least;
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    do {
      __syncthreads();
      if (threadIdx.x == 0) {
        uint32_t seen = round;
        for (uint32_t i = 0; i < gridDim.x; ++i) seen = min(seen, flags[i]);
        least = seen;
      }
      __syncthreads();
    } while (least < round);
  });
}

KERNEL(waits_in_a_scan) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    ROLLED for (uint32_t i = 0; i < gridDim.x;) i += __syncthreads_and(flags[i] >= round) != 0;
  });
}

KERNEL(waits_in_rotation) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    uint32_t seen = 0;
    ROLLED for (uint32_t i = 0; __popc(seen) != gridDim.x; ++i) seen |=
        (__syncthreads_and(flags[i % 3] >= round) != 0) << i % 3;
  });
}

KERNEL(waits_with_patience) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    ROLLED for (uint32_t tries = 0; __syncthreads_or(flags[threadIdx.x % gridDim.x] < round);
                ++tries) if (tries == ~0U) __trap();
  });
}

KERNEL(waits_on_floats) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    const auto flag = [&](uint32_t i) { return static_cast<float>(flags[i]); };
    while (__syncthreads_or(fminf(flag(0), flag(1)) * 0.5F + flag(2) * 0.5F < round)) continue;
  });
}

KERNEL(waits_bare) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    ROLLED for (uint32_t i = 0; i < gridDim.x; ++i) while (flags[i] < round) asm volatile("" :: : "memory");
  });
}

KERNEL(waits_in_a_bare_scan) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    ROLLED for (uint32_t i = 0; i < gridDim.x; ++i) {
      if (flags[i] < round) --i;
      asm volatile("" ::: "memory");
    }
  });
}

KERNEL(waits_until_callee_exits) {
  across_grid(out, n, [](uint32_t* flags, uint32_t round) {
    while (true) leave_if_set(flags + (blockIdx.x + 1) % gridDim.x, round);
  });
}

KERNEL(waits_for_the_cta_before) {
  volatile uint32_t* const flags = out + kFlags;
  if (threadIdx.x != 0) return;
  const uint32_t round = flags[blockIdx.x] + 1;
  if (blockIdx.x > 0)
    while (flags[blockIdx.x - 1] < round) continue;
  out[thread()] += work(thread(), n);
  flags[blockIdx.x] = round;
}

KERNEL(waits_for_own_warp) {
  __shared__ uint32_t result;
  if (threadIdx.x == 0) result = 0;
  __syncthreads();
  if (threadIdx.x == 0) result = work(blockIdx.x, n * 32) | 1;
  if (threadIdx.x >= 32)
    while (result == 0) __syncwarp();
  __syncthreads();
  out[thread()] += result;
}

// The stores may alias the row's end, so it is loaded on each trip.
KERNEL(sparse_rows) {
  const uint32_t* const ends = out + kFlags;
  for (uint32_t i = threadIdx.x % 5; i < n + ends[blockIdx.x]; ++i) out[thread()] += in[in[i] % 1024];
}

KERNEL(warp_for_each_row) {
  uint32_t sum = 0;
  for (uint32_t row = threadIdx.x / 32; row < n; row += 2) {
    const uint32_t index = __shfl_sync(~0U, in[row + threadIdx.x], row % 32);
    sum += in[(index + threadIdx.x) % 1024];
  }
  for (uint32_t distance = 16; distance > 0; distance /= 2)
    sum += __shfl_sync(~0U, sum, threadIdx.x ^ distance);
  out[thread()] += sum;
}

KERNEL(bound_beside_barrier) {
  uint32_t state = thread();
  for (uint32_t i = 0; i < n + out[kFlags]; ++i) state = mix(state, __syncthreads_count(state >> 31));
  out[thread()] += state;
}

KERNEL(merges_lists) {
  const uint32_t* const ends = out + kFlags;
  for (uint32_t i = 0, j = thread(); i < n + ends[0] && j < 1000 + ends[1];) {
    const bool takes_first = in[i] < in[j];
    out[thread()] += takes_first ? in[i++] : in[j++];
  }
}

KERNEL(chases_pointers) {
  uint32_t node = thread();
  for (uint32_t steps = 0; steps < n && in[node] != 0; ++steps) {
    node = in[node] % 1024;
    __syncwarp();
  }
  out[thread()] += node;
}

KERNEL(searches_and_probes) {
  ROLLED for (uint32_t round = 0; round < n; ++round) {
    uint32_t low = 0;
    for (uint32_t high = 1 + round % 1000; low < high;) {
      const uint32_t middle = (low + high) / 2;
      in[middle] < in[thread()] ? low = middle + 1 : high = middle;
    }
    while (in[low] % 4 != 0) low = (low + 1) % 1024;
    out[thread()] += low;
  }
}

KERNEL(converges) {
  float residual = 1e6F + n;
  while (__syncthreads_or(residual > 1)) residual = __fmaf_rn(residual, 0.9F, out[kFlags + threadIdx.x]);
  out[thread()] += __float_as_uint(residual);
}

// Fails in CTA (1, 2, 0), if n is odd.
KERNEL(asserts) {
  const uint32_t cta = blockIdx.y * gridDim.x + blockIdx.x;
  out[cta * blockDim.x + threadIdx.x] += work(cta, n);
  assert(n % 2 == 0 || blockIdx.x != 1 || blockIdx.y != 2);
}
