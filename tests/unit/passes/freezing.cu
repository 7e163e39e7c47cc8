// Kernels in the shapes that nvcc gives them. Each takes what a hkc::test::Job passes.
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#include <cstdint>
#include <cstdio>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t n)

namespace {

__device__ __forceinline__ uint32_t thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ uint32_t mix(uint32_t state, uint32_t input) { return state * 69069 + input; }

}  // namespace

KERNEL(no_loop) { out[thread()] += in[thread()] + n; }

KERNEL(short_loop) {
  uint32_t state = n;
#pragma unroll 1
  for (uint32_t i = 0; i < 3; ++i) state = mix(state, in[thread() + i]);
  out[thread()] += state;
}

KERNEL(counted) {
  uint32_t state = thread();
  for (uint32_t i = 0; i < n; ++i) state = mix(state ^ (state >> 7), i);
  out[thread()] += state;
}

KERNEL(grid_stride) {
  uint32_t state = 0;
  for (size_t i = thread(); i < size_t{n} * 100; i += gridDim.x * blockDim.x)
    state = mix(state, in[i % 1024]);
  out[thread()] += state;
}

// Has no counter to mine strips from.
KERNEL(until_found) {
  uint32_t state = in[thread()];
  uint32_t found = 0;
  while (found < n) {
    state = mix(state ^ (state >> 9), 1);
    found += state >> 31;
  }
  out[thread()] += state;
}

KERNEL(nested) {
  uint32_t state = thread();
  for (uint32_t i = 0; i < 1 + n / 64; ++i) {
    for (uint32_t j = 0; j < n + i; ++j) state = mix(state ^ (state >> 5), j);
    out[thread()] += state;
  }
}

KERNEL(tiled) {
  __shared__ float tile[64];
  float sum = 0;
  for (uint32_t base = 0; base < n; ++base) {
    tile[threadIdx.x] = in[(base * 64 + thread()) % 1024] >> 8;
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < 8; ++i) sum += tile[(threadIdx.x + i) % 64] * 0.25f;
    __syncthreads();
  }
  out[thread()] += __float_as_uint(sum);
}

// Only the barrier shows that all threads make the same number of trips.
KERNEL(bound_in_memory) {
  __shared__ uint32_t words[64];
  uint32_t state = thread();
  const uint32_t trips = n + out[2048 + blockIdx.x];
  for (uint32_t i = 0; i < trips; ++i) {
    words[threadIdx.x] = state;
    __syncthreads();
    state = mix(state, words[(threadIdx.x + i) % 64]);
    __syncthreads();
  }
  out[thread()] += state;
}

// Each CTA takes one of two ways, with barriers of their own.
KERNEL(way_in_memory) {
  __shared__ uint32_t words[64];
  uint32_t state = thread();
  if ((out[2048 + blockIdx.x] + blockIdx.x) % 2 == 0) {
    for (uint32_t i = 0; i < n; ++i) {
      words[threadIdx.x] = state;
      __syncthreads();
      state = mix(state, words[(threadIdx.x + i) % 64]);
      __syncthreads();
    }
  } else {
    for (uint32_t i = 0; i < n; ++i) state = mix(state, __syncthreads_count(static_cast<int>(state >> 31)));
  }
  out[thread()] += state;
}

KERNEL(diverges_after_barrier) {
  __shared__ uint32_t words[64];
  words[threadIdx.x] = in[thread()];
  __syncthreads();
  uint32_t state = 0;
  for (uint32_t i = threadIdx.x % 7; i < n; ++i) state = mix(state, words[i % 64]);
  out[thread()] += state;
}

KERNEL(diverges_before_barrier) {
  __shared__ uint32_t words[64];
  uint32_t state = 0;
  for (uint32_t i = threadIdx.x; i < n; ++i) state = mix(state ^ (state >> 3), i);
  words[threadIdx.x] = state;
  __syncthreads();
  out[thread()] += words[63 - threadIdx.x];
}

KERNEL(diverges_before_shuffle) {
  uint32_t state = 0;
  for (uint32_t i = threadIdx.x; i < n; ++i) state = mix(state ^ (state >> 3), i);
  out[thread()] += __shfl_xor_sync(~0U, state, 17);
}

KERNEL(diverges_in_rounds) {
  __shared__ uint32_t words[64];
  uint32_t state = 0;
#pragma unroll 1
  for (uint32_t round = 0; round < 1 + n / 16; ++round) {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < n; i += 8) state = mix(state ^ (state >> 3), i);
    words[threadIdx.x] = state;
    __syncthreads();
    state += words[63 - threadIdx.x];
    __syncthreads();
  }
  out[thread()] += state;
}

// Some threads are in neither loop, and a pointer into shared memory moves in one.
KERNEL(nest_before_reduction) {
  __shared__ uint32_t words[2 * 64];
  uint32_t* own = words + 2 * threadIdx.x;
  own[0] = own[1] = in[thread()];
  if (threadIdx.x % 5 != 0) {
    for (uint32_t i = threadIdx.x % 3; i < n / 16; ++i) {
      for (uint32_t j = threadIdx.x; j < n + i; j += 7) *own = mix(*own, j);
      own += own == words + 2 * threadIdx.x ? 1 : -1;
    }
  }
  out[thread()] += __syncthreads_count(static_cast<int>(*own >> 31)) + words[127 - threadIdx.x];
}

// The barrier waits for the looping threads to exit.
KERNEL(loops_then_returns) {
  __shared__ uint32_t words[64];
  uint32_t state = in[thread()];
  words[threadIdx.x] = state;
  if (threadIdx.x >= 32) {
    for (uint32_t i = 0; i < n; ++i) state = mix(state ^ (state >> 3), i);
    words[threadIdx.x] = state;
    return;
  }
  __syncthreads();
  out[thread()] += words[63 - threadIdx.x];
}

KERNEL(shuffles) {
  uint32_t state = in[thread()];
  for (uint32_t i = threadIdx.x / 32; i < n; ++i) state = mix(state, __shfl_down_sync(~0U, state, 1));
  out[thread()] += state;
}

KERNEL(specialised_warps) {
  __shared__ uint32_t words[32];
  if (threadIdx.x < 32) {
    for (uint32_t i = 0; i < n; ++i) {
      words[threadIdx.x] = in[i % 1024];
      __barrier_sync(0);
      __barrier_sync(0);
    }
  } else {
    for (uint32_t i = 0; i < n; ++i) {
      __barrier_sync(0);
      out[thread()] = mix(out[thread()], words[threadIdx.x - 32]);
      __barrier_sync(0);
    }
  }
}

struct Pair {
  uint32_t sum;
  uint8_t parity;
  double mean;
};

__device__ __noinline__ Pair walk(uint32_t* table, Pair pair, uint32_t trips) {
  for (uint32_t i = 0; i < trips; ++i) {
    pair.sum = table[pair.sum % 8] = mix(pair.sum, table[i % 8] + blockIdx.x);
    pair.parity ^= pair.sum >> 20;
    pair.mean = pair.mean * 0.5 + pair.sum;
  }
  return pair;
}

KERNEL(loops_in_callee) {
  uint32_t table[8];
  for (uint32_t i = 0; i < 8; ++i) table[i] = in[thread() + i];
  const Pair pair = walk(table, walk(table, {thread(), 1, 2}, n), n / 2);
  out[thread()] += pair.sum + pair.parity + __double2loint(pair.mean);
}

__device__ __noinline__ uint32_t descend(uint32_t depth) {
  return depth == 0 ? blockIdx.x : mix(descend(depth - 1), descend(depth / 2) ^ depth);
}

KERNEL(recurses_on_block_id) { out[thread()] += descend(n % 5); }

__device__ uint32_t total = 5;
__device__ uint32_t salts[4] = {1, 2, 3, 4};
__constant__ uint32_t keys[4] = {5, 6, 7, 8};

KERNEL(variables) {
  for (uint32_t i = 0; i < n; ++i) atomicAdd(&total, mix(salts[i % 4], keys[(i + thread()) % 4]));
  if (n == 0) printf("nothing to do in CTA %u\n", blockIdx.x);
}

// Both windows, through one kind of pointer.
KERNEL(generic_pointers) {
  __shared__ uint32_t first[64];
  __shared__ uint32_t second[64];
  uint32_t own[5] = {n, 1, 2, 3, 4};
  uint32_t* from = first;
  uint32_t* to = second;
  uint32_t* cursor = own;
  from[threadIdx.x] = in[thread()];
  for (uint32_t i = 0; i < n; ++i) {
    __syncthreads();
    const uint32_t state = *cursor = to[threadIdx.x] = mix(from[63 - threadIdx.x], *cursor);
    cursor = own + state % 5;
    uint32_t* const spent = from;
    from = to;
    to = spent;
  }
  out[thread()] += from[threadIdx.x];
}

KERNEL(stores_address) {
  __shared__ uint32_t words[64];
  __shared__ uint32_t* volatile where;
  words[threadIdx.x] = thread();
  where = words;
  __syncthreads();
  for (uint32_t i = 0; i < n; ++i) where[threadIdx.x] = mix(where[threadIdx.x], i);
  out[thread()] += words[threadIdx.x];
}

// A copy is under way at the top of each trip.
KERNEL(copies_ahead) {
  __shared__ uint32_t stages[2][64];
  uint32_t state = 0;
  __pipeline_memcpy_async(&stages[0][threadIdx.x], in + thread(), sizeof(uint32_t));
  __pipeline_commit();
  for (uint32_t i = 0; i < n; ++i) {
    __pipeline_wait_prior(0);
    __syncthreads();
    state = mix(state, stages[i % 2][63 - threadIdx.x]);
    __pipeline_memcpy_async(&stages[~i % 2][threadIdx.x], in + (i * 64 + thread()) % 1024, sizeof(uint32_t));
    __pipeline_commit();
  }
  __pipeline_wait_prior(0);
  out[thread()] += state;
}

KERNEL(tensor_cores) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) signed char tile[2][256];
  fragment<accumulator, 16, 16, 16, int> sum;
  fill_fragment(sum, 0);
  for (uint32_t i = 0; i < n; ++i) {
    for (uint32_t j = 0; j < 8; ++j)
      tile[j % 2][j / 2 * 64 + threadIdx.x] = in[(i + j * 64 + thread()) % 1024];
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, signed char, row_major> a;
    fragment<matrix_b, 16, 16, 16, signed char, col_major> b;
    load_matrix_sync(a, tile[threadIdx.x / 32], 16);
    load_matrix_sync(b, tile[1], 16);
    mma_sync(sum, a, b, sum);
    __syncthreads();
  }
  store_matrix_sync(reinterpret_cast<int*>(out) + thread() / 32 * 256, sum, 16, mem_row_major);
}

// Its inner loop looks like a lock, but waits for nobody.
KERNEL(retries_swap) {
  for (uint32_t i = 0; i < n / 16; ++i) {
    uint32_t* const word = out + thread() / 2;
    uint32_t seen = *word;
    uint32_t expected = 0;
    do {
      expected = seen;
      seen = atomicCAS(word, expected, expected + i);
    } while (seen != expected);
  }
}

KERNEL(spin_lock) {
  if (threadIdx.x != 0) return;
  while (atomicCAS(out, 0, 1) != 0) continue;
  atomicAdd(out + 1, n);
  atomicExch(out, 0);
}

KERNEL(waits_on_plain_load) {
  if (blockIdx.x > 0)
    while (out[blockIdx.x - 1] == 0) __threadfence();
  out[blockIdx.x] = n;
}

KERNEL(waits_through_shared_memory) {
  __shared__ uint32_t seen;
  do {
    __syncthreads();
    if (threadIdx.x == 0) seen = blockIdx.x == 0 ? 1 : atomicAdd(out + blockIdx.x - 1, 0);
    __syncthreads();
  } while (seen == 0);
  out[blockIdx.x] = n;
}

// A product that is split along k: the CTAs add their parts in the order in which they started.
KERNEL(tensor_cores_in_turn) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) float parts[2][16 * 16];
  __shared__ uint32_t ticket;
  if (threadIdx.x == 0) ticket = atomicInc(out + 3000, gridDim.x - 1);
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  fill_fragment(b, __uint2half_rn(ticket + 1));
  for (uint32_t i = 0; i < (ticket == 0 ? n : n / 8); ++i) {
    fill_fragment(a, __uint2half_rn(i % 4));
    mma_sync(sum, a, b, sum);
    __syncthreads();
  }
  store_matrix_sync(parts[threadIdx.x / 32], sum, 16, mem_row_major);
  volatile uint32_t* shared_by_all = out;
  if (threadIdx.x == 0)
    while (shared_by_all[3001] != ticket) continue;
  __syncwarp();
  __syncthreads();
  shared_by_all[threadIdx.x] = mix(shared_by_all[threadIdx.x], __float_as_uint(parts[1][threadIdx.x]));
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) shared_by_all[3001] = (ticket + 1) % gridDim.x;
}

// ptxas fuses the product with the next trip's sum wherever it unrolls.
KERNEL(carries_product) {
  float value = thread();
  for (uint32_t i = 0; i < n; ++i) value = (value + 3) * 0.99f;
  out[thread()] += __float_as_uint(value);
}
