// The device layer under many threads and many freezes, in one process, so that TSan can watch it.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <future>
#include <thread>
#include <vector>

#include "src/cuda/api/dispatch.h"
#include "src/cuda/device.h"
#include "src/driver/driver.h"
#include "tests/support/paths.h"

namespace hkc::cuda {
namespace {

using enum driver::Id;

constexpr const char* kCountingPtx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry count(.param .u64 to, .param .u32 trips) {
  .reg .pred %p;
  .reg .b32 %r;
  .reg .b64 %to;
  ld.param.u64 %to, [to];
  ld.param.u32 %r, [trips];
again:
  red.global.add.u32 [%to], 1;
  sub.u32 %r, %r, 1;
  setp.ne.u32 %p, %r, 0;
  @%p bra again;
  ret;
}
)";

// As the hook for `id` would.
template <class... Args>
void hooked(driver::Id id, Args... args) {
  driver::Call call(id, {(driver::Word)args...});
  EXPECT_EQ(dispatch(call), CUDA_SUCCESS) << call.entry().name;
}

void count_in_a_stream(CUcontext context, CUfunction count, bool own_stream) {
  constexpr unsigned kCtas = 3;
  constexpr unsigned kThreads = 32;
  hooked(k_cuCtxSetCurrent, context);
  CUstream stream = nullptr;
  CUevent event = nullptr;
  if (own_stream) hooked(k_cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  hooked(k_cuEventCreate, &event, 0);
  for (unsigned round = 0; round < 12; ++round) {
    CUdeviceptr words = 0;
    unsigned trips = round % 2 == 0 ? 20'000 : 3;
    void* arguments[] = {&words, &trips};
    hooked(k_cuMemAlloc_v2, &words, 8);
    hooked(k_cuMemsetD32Async, words, 0, 2, stream);
    hooked(k_cuLaunchKernel, count, kCtas, 1, 1, kThreads, 1, 1, 0, stream, arguments, nullptr);
    hooked(k_cuMemcpyDtoDAsync_v2, words + 4, words, 4, stream);
    hooked(k_cuEventRecord, event, stream);
    hooked(k_cuEventSynchronize, event);
    unsigned copied = 0;
    hooked(k_cuMemcpyDtoH_v2, &copied, words + 4, 4);
    EXPECT_EQ(copied, kCtas * kThreads * trips);
    hooked(k_cuMemFree_v2, words);
  }
  if (own_stream) hooked(k_cuStreamDestroy_v2, stream);
}

CUcontext start_softgpu() {
  EXPECT_NE(dlopen(test::built("lib/softgpu/libcuda.so.1").c_str(), RTLD_NOW), nullptr);
  setenv("HKC_CACHE", "off", 1);
  CUcontext context = nullptr;
  hooked(k_cuInit, 0);
  hooked(k_cuDevicePrimaryCtxRetain, &context, 0);
  hooked(k_cuCtxSetCurrent, context);
  return context;
}

TEST(Ledger, KeepsQueriesOfEventsOutWhileFrozen) {
  start_softgpu();
  CUevent event = nullptr;
  hooked(k_cuEventCreate, &event, 0);
  for (const driver::Id query : {k_cuEventQuery, k_cuEventSynchronize}) {
    ASSERT_TRUE(freeze(std::chrono::minutes(5)));
    std::future<void> answered = std::async(std::launch::async, [&] { hooked(query, event); });
    EXPECT_EQ(answered.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    thaw();
  }
}

TEST(Ledger, NeverCallsAnIdleStreamBusyWhenAFreezeBeginsDuringTheQuery) {
  start_softgpu();
  CUstream idle = nullptr;
  hooked(k_cuStreamCreate, &idle, CU_STREAM_DEFAULT);
  std::atomic<uint64_t> queries = 0;
  const std::jthread app([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++queries) hooked(k_cuStreamQuery, idle);
  });
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    for (const uint64_t before = queries; queries < before + 2;) std::this_thread::yield();
    ASSERT_TRUE(freeze(std::chrono::minutes(5)));
    thaw();
  }
}

TEST(Ledger, KeepsEveryThreadsWorkInOrderThroughFreezes) {
  CUcontext context = start_softgpu();
  CUmodule module = nullptr;
  CUfunction count = nullptr;
  hooked(k_cuModuleLoadData, &module, kCountingPtx);
  hooked(k_cuModuleGetFunction, &count, module, "count");

  size_t caught = 0;
  std::jthread checkpointer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      caught += freeze(std::chrono::minutes(5)).value().launches.size();
      thaw();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
  {
    std::vector<std::jthread> apps;
    for (const bool own_stream : {false, true, true})
      apps.emplace_back(count_in_a_stream, context, count, own_stream);
  }
  checkpointer = {};
  EXPECT_GT(caught, 0U);
}

}  // namespace
}  // namespace hkc::cuda
