// Which CTAs get the device's places, and in which order.
#include <set>

#include "tests/softgpu/rig.h"

namespace softgpu::test {
namespace {

// Eight CTAs of this many threads fill the device.
constexpr unsigned kThreads = 1024;

// The first CTA to start stores its id plus one, and stays until that word is cleared. The others exit.
void launch_straggler(std::atomic<unsigned>& first, unsigned ctas, unsigned threads) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, R"(.version 8.0 .target sm_80 .address_size 64
    .global .u32 started;
    .visible .entry straggle(.param .u64 first) { .reg .b64 %a; .reg .b32 %v; .reg .pred %p;
      ld.param.u64 %a, [first]; atom.global.add.u32 %v, [started], 1; setp.ne.u32 %p, %v, 0; @%p ret;
      mov.u32 %v, %ctaid.x; add.u32 %v, %v, 1; st.volatile.global.u32 [%a], %v;
      again: ld.volatile.global.u32 %v, [%a]; setp.ne.u32 %p, %v, 0; @%p bra again; ret; })"));
  EXPECT_OK(cuModuleGetFunction(&function, module, "straggle"));
  CUdeviceptr word = address_of(first);
  void* arguments[] = {&word};
  EXPECT_OK(cuLaunchKernel(function, ctas, 1, 1, threads, 1, 1, 0, new_stream(), arguments, nullptr));
  while (first == 0) pause_briefly();
}

// Returns how many have started once `ctas` have, or after long enough for them to.
unsigned await_ctas(const Blocker& blocker, unsigned ctas) {
  for (int tries = 0; tries < 500 && blocker.threads_started() < ctas * kThreads; ++tries) pause_briefly();
  return blocker.threads_started() / kThreads;
}

TEST(SoftgpuPlaces, ThatACtaFreesGoToAnotherLaunch) {
  on_device({{"SOFTGPU_RESIDENT", "8"}}, [] {
    std::atomic<unsigned>& first = new_host_word();
    launch_straggler(first, 8, kThreads);
    const Blocker waiting(new_stream(), 20, kThreads);
    EXPECT_EQ(await_ctas(waiting, 7), 7);
    first = 0;
    EXPECT_EQ(await_ctas(waiting, 8), 8);
  });
}

TEST(SoftgpuPlaces, GoToCtasInOrderUnlessTheyAreShuffled) {
  for (const bool shuffles : {false, true}) {
    on_device({{"SOFTGPU_RESIDENT", "1"}, {"SOFTGPU_SHUFFLE_CTAS", shuffles ? "1" : "0"}}, [&] {
      std::set<unsigned> firsts;
      for (int launch = 0; launch < 4; ++launch) {
        std::atomic<unsigned>& first = new_host_word();
        launch_straggler(first, 100, 1);
        firsts.insert(first.exchange(0));
        EXPECT_OK(cuCtxSynchronize());
      }
      EXPECT_EQ(firsts == std::set{1U}, !shuffles);
    });
  }
}

}  // namespace
}  // namespace softgpu::test
