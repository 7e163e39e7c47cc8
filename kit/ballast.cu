// Holds `mib` MiB of device memory that does not compress, and keeps the GPU busy with long kernels until its
// input ends. It speaks as the scripts in frameworks/ do; see watched.py there.
#include <poll.h>
#include <unistd.h>

#include "samples/sample.cuh"

constexpr unsigned kThreads = 256;

__global__ void fill(uint32_t* words, size_t count) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    words[i] = sample::scramble(static_cast<uint32_t>(i));
  }
}

__global__ void count_wrong(const uint32_t* words, size_t count, unsigned* wrong) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    if (words[i] != sample::scramble(static_cast<uint32_t>(i))) atomicAdd(wrong, 1);
  }
}

__global__ void spin(uint32_t* states, unsigned trips) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  uint32_t state = thread;
  for (unsigned trip = 0; trip < trips; ++trip) state = sample::scramble(state + trip);
  states[thread] = state;
}

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  unsigned mib = 16, ctas = 4;
  sample::parse(argc, argv, {{"mib", &mib}, {"ctas", &ctas}});
  const size_t count = size_t{mib} << 18;
  sample::DeviceArray<uint32_t> words(count);
  sample::DeviceArray<uint32_t> states(size_t{ctas} * kThreads);
  sample::DeviceArray<unsigned> wrong(std::vector<unsigned>{0});
  fill<<<ctas, kThreads>>>(words.get(), count);

  unsigned trips = 64;
  const auto run_round = [&] {
    spin<<<ctas, kThreads>>>(states.get(), trips);
    sample::check(cudaGetLastError(), "launch");
    return states.download();
  };
  // The first round also compiles, and waits for the filling.
  std::vector<uint32_t> expected = run_round();
  for (Clock::duration took{}; took < std::chrono::milliseconds(300) && trips < 1U << 30;) {
    trips *= 2;
    const Clock::time_point start = Clock::now();
    expected = run_round();
    took = Clock::now() - start;
  }
  std::fputs("ready\n", stderr);

  while (run_round() == expected) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 0) <= 0) continue;
    count_wrong<<<ctas, kThreads>>>(words.get(), count, wrong.get());
    if (wrong.download()[0] != 0 || run_round() != expected) break;
    if (char byte = 0; read(STDIN_FILENO, &byte, 1) != 1) return 0;
    std::fputs("verified\n", stderr);
  }
  std::fputs("WRONG: a kernel's result or the device's memory has changed\n", stderr);
  return 1;
}
