// Products and reductions as textbooks write them. Each kernel takes (out, in, n), and has 64 threads in a
// CTA.
#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(uint32_t* out, const uint32_t* in, uint32_t n)

namespace {

constexpr uint32_t kNextRow = 3000;  // In `out`.

__device__ uint32_t& result(uint32_t* out) { return out[blockIdx.x * blockDim.x + threadIdx.x]; }

__device__ uint32_t strided_sum(const uint32_t* in, uint32_t first, uint32_t n, uint32_t step) {
  uint32_t sum = 0;
  for (uint32_t i = first; i < n; i += step) sum = sum * 3 + in[i & 1023];
  return sum;
}

__device__ uint32_t warp_sum(uint32_t sum) {
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  return sum;
}

__device__ uint32_t tree_sum(uint32_t sum) {
  __shared__ uint32_t parts[64];
  parts[threadIdx.x] = sum;
  __syncthreads();
  for (uint32_t half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
    __syncthreads();
  }
  return threadIdx.x == 0 ? parts[0] : 0;
}

}  // namespace

// `cx` is fused with its sum in the loop, and the squares go from one trip to the next.
KERNEL(mandelbrot) {
  const float cx = threadIdx.x * 1e-3F;
  const float cy = blockIdx.x * 1e-3F;
  float x = 0;
  float y = 0;
  uint32_t trips = 0;
  for (; x * x + y * y < 4 && trips < n; ++trips) {
    const float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
  }
  result(out) += trips + __float_as_uint(x);
}

KERNEL(sum_before_tree) { result(out) += tree_sum(strided_sum(in, threadIdx.x, n, blockDim.x)); }

KERNEL(tree_for_each_row) {
  for (uint32_t row = 0; row <= n / 100; ++row)
    result(out) += tree_sum(strided_sum(in, threadIdx.x + row, n, blockDim.x));
}

KERNEL(rows_before_tree) {
  uint32_t sum = 0;
  for (uint32_t row = 0; row <= n / 100; ++row) sum += strided_sum(in, threadIdx.x + row, n, blockDim.x);
  result(out) += tree_sum(sum);
}

KERNEL(warp_takes_rows) {
  for (uint32_t row = threadIdx.x / 32; row <= n / 100; row += 2)
    result(out) += warp_sum(strided_sum(in, threadIdx.x % 32 + row, n, 32));
}

// nvcc gives each of these two a loop with two back edges, which threads leave only to exit.
KERNEL(ctas_draw_rows) {
  __shared__ uint32_t drawn;
  __shared__ uint32_t parts[64];
  for (;;) {
    if (threadIdx.x == 0) drawn = atomicAdd(&out[kNextRow], 1);
    __syncthreads();
    const uint32_t row = drawn;
    if (row > n / 50) return;
    parts[threadIdx.x] = strided_sum(in, threadIdx.x + row, n, blockDim.x);
    __syncthreads();
    if (threadIdx.x == 0) out[row & 1023] = parts[1] + parts[63];
  }
}

KERNEL(warps_draw_rows) {
  for (;;) {
    uint32_t row = 0;
    if (threadIdx.x % 32 == 0) row = atomicAdd(&out[kNextRow], 1);
    row = __shfl_sync(~0U, row, 0);
    if (row > n / 50) return;
    const uint32_t sum = warp_sum(strided_sum(in, threadIdx.x % 32 + row, n, 32));
    if (threadIdx.x % 32 == 0) out[row & 1023] = sum;
  }
}

// The second inner loop has no collective after it.
KERNEL(normalises_rows) {
  for (uint32_t row = threadIdx.x / 32; row <= n / 100; row += 2) {
    const uint32_t sum = __reduce_add_sync(~0U, strided_sum(in, threadIdx.x % 32 + row, n, 32));
    for (uint32_t i = threadIdx.x % 32; i < n; i += 32) result(out) += in[i & 1023] / (sum | 1);
  }
}

// Only memory says that all threads take the same way round the barriers.
KERNEL(tiles_if_scaled) {
  const uint32_t scale = in[0];
  for (uint32_t tile = 0; tile <= n / 100; ++tile) {
    ++result(out);
    if (scale + tile != 0) result(out) += scale * tree_sum(strided_sum(in, threadIdx.x, n, blockDim.x));
  }
}

// No one sum is long enough to poll, and the loop around them can't tell how long they are.
KERNEL(many_brief_sums) {
  for (uint32_t row = 0; row <= n / 100; ++row) {
    result(out) += strided_sum(in, threadIdx.x, min(n, 40'000 + (in[row & 1023] & 7)), 64);
    __syncthreads();
  }
}

KERNEL(fills_tiles) {
  extern __shared__ uint32_t tile[];
  for (uint32_t row = 0; row < n; ++row) {
    for (uint32_t i = threadIdx.x; i < n; i += blockDim.x) tile[i] = row;
    __syncthreads();
    result(out) += tile[0];
    __syncthreads();
  }
}

KERNEL(holds_halves) {
  uint16_t low;
  uint16_t high;
  asm volatile("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(in[threadIdx.x]));
  const uint32_t sum = tree_sum(strided_sum(in, threadIdx.x, n, blockDim.x));
  uint32_t word;
  asm volatile("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(high), "h"(low));
  result(out) += sum + word;
}
