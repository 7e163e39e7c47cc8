/* A stand-in for NVML. The GPU of TEST_GPU_UUID draws 200 W, beside one of another job and one that is out of
 * reach. Their counters move every 20 ms. With TEST_NO_COUNTER they have none. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kSuccess = 0, kNotSupported = 3, kNoPermission = 4, kOurs = 2 };

static unsigned watts_of(void* gpu) { return (uintptr_t)gpu == kOurs ? 200 : 5000; }

int nvmlInit_v2(void) { return kSuccess; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** gpu) {
  *gpu = (void*)(uintptr_t)index;
  return index == 0 ? kNoPermission : kSuccess;
}

int nvmlDeviceGetUUID(void* gpu, char* text, unsigned size) {
  const char* ours = getenv("TEST_GPU_UUID");
  const char* hex = (uintptr_t)gpu == kOurs && ours != NULL ? ours : "0123456789abcdef0123456789abcdef";
  snprintf(text, size, "GPU-%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
  return kSuccess;
}

int nvmlDeviceGetTotalEnergyConsumption(void* gpu, unsigned long long* millijoules) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *millijoules = (now.tv_sec * 1000ULL + now.tv_nsec / 1000000) / 20 * 20 * watts_of(gpu);
  return getenv("TEST_NO_COUNTER") != NULL ? kNotSupported : kSuccess;
}

int nvmlDeviceGetPowerUsage(void* gpu, unsigned* milliwatts) {
  *milliwatts = 1000 * watts_of(gpu);
  return kSuccess;
}
