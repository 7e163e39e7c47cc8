#include <thread>

#include "tests/softgpu/rig.h"

namespace softgpu::test {
namespace {

TEST(SoftgpuControls, DescribeTheMachine) {
  in_new_process({{"SOFTGPU_DEVICES", "3"},
                  {"SOFTGPU_SM", "120"},
                  {"SOFTGPU_NAME", "Test GPU"},
                  {"SOFTGPU_MEMORY", "2G"}},
                 [] {
                   int value = 0;
                   EXPECT_EQ(cuDeviceGetCount(&value), CUDA_ERROR_NOT_INITIALIZED);
                   EXPECT_OK(cuInit(0));
                   EXPECT_OK(cuDeviceGetCount(&value));
                   EXPECT_EQ(value, 3);
                   EXPECT_OK(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 2));
                   EXPECT_EQ(value, 12);
                   char name[20] = {};
                   EXPECT_OK(cuDeviceGetName(name, sizeof name, 0));
                   EXPECT_STREQ(name, "Test GPU");
                   size_t bytes = 0;
                   EXPECT_OK(cuDeviceTotalMem(&bytes, 0));
                   EXPECT_EQ(bytes, size_t{2} << 30);
                 });
  in_new_process({{"SOFTGPU_DEVICES", "0"}}, [] { EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE); });
}

TEST(SoftgpuControls, ABadValueIsNamed) {
  const Environment bad = {{"SOFTGPU_SEED", "x"},
                           {"SOFTGPU_MEMORY", "1Q"},
                           {"SOFTGPU_RESIDENT", "4-2"},
                           {"SOFTGPU_HOLD_AT", "1,2"},
                           {"SOFTGPU_LINK_GBPS", "-1"},
                           {"SOFTGPU_MACHINE", "/no/such/file"},
                           {"SOFTGPU_FAIL", "cuMemAloc"},
                           {"SOFTGPU_HANG", "cuMemAloc"},
                           {"SOFTGPU_CHECKPOINT", "hint,hunt"},
                           {"SOFTGPU_OWN_MEMORY", "1T"},
                           {"SOFTGPU_RESTORED_DIR", "/no/such/folder"}};
  for (const auto& setting : bad) {
    const std::string said =
        in_new_process({setting}, [] { EXPECT_EQ(cuInit(0), CUDA_ERROR_INVALID_VALUE); });
    EXPECT_TRUE(said.starts_with("softgpu: " + setting.first + ": ")) << said;
  }
}

TEST(SoftgpuControls, FailMakesTheNamedCallsFail) {
  on_device({{"SOFTGPU_FAIL", "cuMemAlloc:2,cuCtxSynchronize"}}, [] {
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAlloc(&address, 4));
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_OK(cuMemAlloc(&address, 4));
    for (int call = 0; call < 2; ++call) EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN);
  });
}

TEST(SoftgpuControls, HangKeepsTheNamedCallAndNoOther) {
  on_device({{"SOFTGPU_HANG", "cuDeviceGetName"}}, [] {
    static std::atomic<bool> returned = false;
    std::thread([] {
      char name[20] = {};
      cuDeviceGetName(name, sizeof name, 0);
      returned = true;
    }).detach();
    await_stderr("hanging in cuDeviceGetName\n");
    EXPECT_EQ(read_word(new_word(1)), 1);
    pause_briefly();
    EXPECT_FALSE(returned);
  });
}

TEST(SoftgpuControls, FaultStopsTheKernelThatReachesIt) {
  on_device({{"SOFTGPU_FAULT_AT", "3200"}}, [] {
    std::atomic<unsigned>& word = new_host_word();
    EXPECT_OK(count(address_of(word), 100));
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ECC_UNCORRECTABLE);
    EXPECT_EQ(word, 32 * 25);
  });
}

TEST(SoftgpuControls, AHoldThatIsNeverReachedSaysNothing) {
  EXPECT_EQ(on_device({{"SOFTGPU_HOLD_AT", "1000000"}}, [] { EXPECT_EQ(read_word(new_word(1)), 1); }), "");
}

}  // namespace
}  // namespace softgpu::test
