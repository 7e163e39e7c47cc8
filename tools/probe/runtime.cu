// An ordinary runtime program. What it prints changes if its kernel rounds differently, misses a variable, or
// was built for another architecture.
#include <cstdio>

constexpr int kThreads = 64;

__constant__ float scale;
__device__ float results[kThreads];
__device__ int architecture;

extern "C" __global__ void probe_rounding(int trips) {
  float x = 0.1F + 0.01F * threadIdx.x;
  // Chaotic, and with a product that may or may not be fused with its sum.
  for (int i = 0; i < trips; ++i) x = scale * (x - x * x);
  results[threadIdx.x] = x;
#ifdef __CUDA_ARCH__
  architecture = __CUDA_ARCH__;
#endif
}

int main() {
  const float chaotic = 3.9F;
  unsigned bits[kThreads] = {};
  int built_for = 0;
  cudaError_t result = cudaMemcpyToSymbol(scale, &chaotic, sizeof chaotic);
  if (result == cudaSuccess) {
    probe_rounding<<<1, kThreads>>>(2000);
    result = cudaGetLastError();
  }
  if (result == cudaSuccess) result = cudaMemcpyFromSymbol(bits, results, sizeof bits);
  if (result == cudaSuccess) result = cudaMemcpyFromSymbol(&built_for, architecture, sizeof built_for);
  if (result != cudaSuccess) {
    const bool faulted = result == cudaErrorIllegalAddress ||
                         (result >= cudaErrorHardwareStackError && result <= cudaErrorLaunchFailure);
    std::printf("probe: %s %s\n", faulted ? "wrong" : "failed", cudaGetErrorName(result));
    return 1;
  }
  unsigned digest = 0;
  for (const unsigned each : bits) digest = digest * 31 + each;
  std::printf("probe: ok %08x from code for sm_%d\n", digest, built_for / 10);
}
