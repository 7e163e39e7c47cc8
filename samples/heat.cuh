// Heat spreading over a square plate with cold edges: a five-point stencil, one short launch for each step.
#pragma once

#include "samples/sample.cuh"

constexpr unsigned kTile = 16;
constexpr float kDiffusion = 0.2f;
constexpr unsigned kWaves = 5;

__global__ void diffuse(const float* before, float* after, unsigned n) {
  const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x == 0 || y == 0 || x >= n - 1 || y >= n - 1) return;
  const size_t i = size_t{y} * n + x;
  const float around = before[i - 1] + before[i + 1] + before[i - n] + before[i + n];
  after[i] = before[i] + kDiffusion * (around - 4 * before[i]);
}

inline void take_step(const sample::DeviceArray<float> (&plates)[2], unsigned step, unsigned n) {
  diffuse<<<dim3(n / kTile, n / kTile), dim3(kTile, kTile)>>>(plates[step % 2].get(),
                                                              plates[1 - step % 2].get(), n);
}

inline double wave_angle(unsigned n) { return kWaves * M_PI / (n - 1); }

// A product of sines, from -1 to 1. It keeps its shape under the stencil.
inline std::vector<float> first_plate(unsigned n) {
  const double angle = wave_angle(n);
  std::vector<float> start(size_t{n} * n);
  for (size_t i = 0; i < start.size(); ++i) start[i] = std::sin(angle * (i / n)) * std::sin(angle * (i % n));
  return start;
}

// The factor by which that plate shrinks in so many steps.
inline double decay_after(unsigned steps, unsigned n) {
  return std::pow(1 - 4 * kDiffusion * (1 - std::cos(wave_angle(n))), steps);
}

// How far rounding may take a value from the exact solution.
inline double rounding_error(unsigned steps) { return 1e-5 + 1e-7 * steps; }
