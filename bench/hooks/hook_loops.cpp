// Times driver calls in loops. For each it prints the nanoseconds and the driver calls that one takes, then
// how much memory grew over ten million launches and how many of those were of variants. Given a number, it
// uses that many streams instead, and prints the nanoseconds and KiB that each takes.
#include <cuda.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

extern "C" {
extern uint64_t idle_driver_calls;
extern uint64_t idle_driver_variant_launches;
extern void* idle_driver_original;
}

namespace {

constexpr const char* kPtx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry count(.param .u64 to, .param .u64 from, .param .u32 trips, .param .f32 scale) {
  .reg .pred %p;
  .reg .b32 %r;
  .reg .b64 %to;
  ld.param.u64 %to, [to];
  ld.param.u32 %r, [trips];
again:
  red.global.add.u32 [%to], %r;
  sub.u32 %r, %r, 1;
  setp.ne.u32 %p, %r, 0;
  @%p bra again;
  ret;
}
)";

// The fastest of many short rounds, which other load on the machine does not reach.
template <class Call>
void time(const char* name, Call call) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 200;
  constexpr int kCalls = 4096;
  double fastest = 1e9;
  const uint64_t calls_before = idle_driver_calls;
  for (int round = 0; round < kRounds; ++round) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    fastest =
        std::min(fastest, std::chrono::duration<double, std::nano>(Clock::now() - start).count() / kCalls);
  }
  std::printf("%s %.1f %.4f\n", name, fastest,
              static_cast<double>(idle_driver_calls - calls_before) / kRounds / kCalls);
}

long peak_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

}  // namespace

int main(int argc, char** argv) {
  std::thread([] {}).join();  // A CUDA process always has threads, and glibc's locks are cheaper without.
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction count = nullptr;
  CUstream stream = nullptr;
  CUevent event = nullptr;
  CUdeviceptr words = 0;
  cuInit(0);
  cuModuleLoadData(&module, kPtx);
  cuModuleGetFunction(&count, module, "count");
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cuEventCreate(&event, 0);
  cuMemAlloc(&words, 4096);
  idle_driver_original = count;
  unsigned trips = 100;
  float scale = 1;
  void* arguments[] = {&words, &words, &trips, &scale};
  const auto launch = [&](CUstream on) {
    cuLaunchKernel(count, 64, 1, 1, 256, 1, 1, 0, on, arguments, nullptr);
  };

  if (argc > 1) {
    launch(stream);
    std::vector<CUstream> streams(std::strtoul(argv[1], nullptr, 10));
    const long before = peak_kib();
    const auto start = std::chrono::steady_clock::now();
    for (CUstream& each : streams) {
      cuStreamCreate(&each, CU_STREAM_NON_BLOCKING);
      cuLaunchKernel(count, 4, 1, 1, 32, 1, 1, 0, each, arguments, nullptr);
    }
    cuCtxSynchronize();
    for (CUstream each : streams) {
      cuMemsetD8Async(words, 0, 64, each);
      cuMemsetD8Async(words, 0, 64, nullptr);
    }
    for (CUstream each : streams) cuStreamDestroy(each);
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    std::printf("streams %.0f %.1f\n", taken.count() / streams.size(),
                1.0 * (peak_kib() - before) / streams.size());
    return 0;
  }

  time("launch,legacy", [&] { launch(nullptr); });
  time("launch,stream", [&] { launch(stream); });
  cuCtxSynchronize();
  time("cuMemcpyDtoDAsync", [&] { cuMemcpyDtoDAsync(words, words + 64, 64, stream); });
  time("cuMemsetD8Async", [&] { cuMemsetD8Async(words, 0, 64, stream); });
  time("cuEventRecord", [&] { cuEventRecord(event, stream); });
  time("cuStreamWaitEvent", [&] { cuStreamWaitEvent(stream, event, 0); });
  time("cuEventQuery", [&] { cuEventQuery(event); });
  time("cuStreamQuery", [&] { cuStreamQuery(stream); });
  time("cuStreamSynchronize", [&] { cuStreamSynchronize(stream); });
  time("cuCtxSynchronize", [&] { cuCtxSynchronize(); });
  time("cuCtxGetCurrent", [&] { cuCtxGetCurrent(&context); });
  time("cuCtxSetCurrent", [&] { cuCtxSetCurrent(context); });
  time("cuMemAlloc+cuMemFree", [&] {
    CUdeviceptr scratch = 0;
    cuMemAlloc(&scratch, 4096);
    cuMemFree(scratch);
  });

  const long before = peak_kib();
  idle_driver_variant_launches = 0;
  for (int i = 0; i < 10'000'000; ++i) launch(stream);
  std::printf("memory %ld %lu\n", peak_kib() - before, idle_driver_variant_launches);
}
