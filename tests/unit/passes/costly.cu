// Kernels that a careless rewriter makes much slower. They take the arguments that the rig gives.
#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t n)

namespace {

__device__ uint32_t own_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ uint32_t scramble(uint32_t x) { return x * 2891336453u + 12345u; }

// Far more instructions than a trip of its callers, and too few to need a poll of their own.
template <int kSteps>
__device__ uint32_t heavy(const uint32_t* in, uint32_t x) {
#pragma unroll 1
  for (int i = 0; i < kSteps; ++i) x = x * 3 + in[i];
  return x;
}

// The kernels with a rare branch take it at each trip once `n` is odd.
__device__ uint32_t threshold(uint32_t n) { return n % 2 ? ~0u : 64u; }

}  // namespace

// Lanes make different numbers of trips of an inner loop.

KERNEL(ragged_rows) {
  for (uint32_t row = own_id(); row < n; row += gridDim.x * blockDim.x) {
    uint32_t sum = 0;
    for (uint32_t i = in[row] >> 28; i < in[row + 1] >> 26; ++i) sum += in[i] * in[in[i] % 1024];
    out[row] = sum;
  }
}

// nvcc gives both loops one header.
KERNEL(draws_until_accepted) {
  uint32_t x = own_id();
  uint32_t sum = 0;
  for (uint32_t i = 0; i < n; ++i) {
    do x = scramble(x) ^ (x >> 7);
    while (x > 0xc0000000u);
    uint32_t y = x;
#pragma unroll
    for (int step = 0; step < 20; ++step) y = scramble(y) ^ (y >> 11);
    sum += y;
  }
  out[own_id()] = sum;
}

KERNEL(ragged_rows_before_barrier) {
  __shared__ uint32_t sums[64];
  uint32_t sum = 0;
  for (uint32_t row = threadIdx.x; row < n; row += blockDim.x) {
#pragma unroll 1
    for (uint32_t i = 0; i < in[row] >> 27; i += in[i] % 3 + 1) sum = scramble(sum) ^ in[i];
    sum = scramble(sum) ^ (sum >> 3);
  }
#pragma unroll 1
  for (uint32_t i = 0; i < (sum >> 24) + n; ++i) sum += in[i % 1024];
  sums[threadIdx.x] = sum;
  __syncthreads();
  out[own_id()] = sums[threadIdx.x ^ 33];
}

// A trip rarely takes a heavy branch.

KERNEL(rare_for_a_thread) {
  uint32_t x = own_id();
  uint32_t sum = 0;
  for (uint32_t i = 0; i < n; ++i) {
    x = scramble(x);
    sum += x >> 8;
    if (x <= threshold(n)) sum = heavy<1000>(in, sum);
  }
  out[own_id()] = sum;
}

KERNEL(rare_for_the_cta) {
  __shared__ uint32_t words[64];
  uint32_t x = blockIdx.x;
  uint32_t sum = own_id();
  for (uint32_t i = 0; i < n; ++i) {
    x = scramble(x);
    words[threadIdx.x] = sum;
    __syncthreads();
    sum += words[threadIdx.x ^ 32];
    __syncthreads();
    if (x <= threshold(n)) sum = heavy<1000>(in, sum);
  }
  out[own_id()] = sum;
}

KERNEL(rare_between_shuffles) {
  uint32_t x = own_id();
  uint32_t sum = 0;
  for (uint32_t i = 0; i < n; ++i) {
    x = scramble(x);
    sum += __shfl_xor_sync(~0u, x + sum, 1);
    if (x / 2 + (threadIdx.x & 1) * 0x80000000u <= threshold(n) / 2) sum = heavy<200>(in, sum);
  }
  out[own_id()] = sum;
}

KERNEL(rare_between_barriers) {
  __shared__ uint32_t words[64];
  uint32_t x = own_id();
  uint32_t sum = 0;
  for (uint32_t i = 0; i < n; ++i) {
    x = scramble(x);
    words[threadIdx.x] = sum + x;
    __syncthreads();
    sum += words[threadIdx.x ^ 32];
    __syncthreads();
    if (x / 2 + (threadIdx.x / 32) * 0x80000000u <= threshold(n) / 2) sum = heavy<300>(in, sum);
  }
  out[own_id()] = sum;
}

KERNEL(rare_with_no_counter) {
  uint32_t x = own_id();
  uint32_t sum = 0;
  for (uint32_t i = 0; i < n; i += 1 + (x >> 31)) {
    x = scramble(x);
    sum += x >> 8;
    if (x <= threshold(n)) sum = heavy<1000>(in, sum);
  }
  out[own_id()] = sum;
}
