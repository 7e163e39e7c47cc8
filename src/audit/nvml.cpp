#include "src/audit/nvml.h"

#include <dlfcn.h>

#include <array>
#include <thread>

namespace hkc::audit {
namespace {

constexpr int kNvmlSuccess = 0;
constexpr std::chrono::milliseconds kSamplePeriod{10};
constexpr uint64_t kRestNanoseconds = 350'000'000;  // A counter moves every 20 to 100 ms.

template <class Function>
Function* nvml_function(void* nvml, const char* name) {
  void* found = dlsym(nvml, name);
  if (found == nullptr) fail(error("NVML has no {}", name));
  return reinterpret_cast<Function*>(found);
}

// From "GPU-12345678-1234-...".
std::string hex_digits_of(std::string uuid) {
  uuid.erase(0, uuid.find('-'));
  std::erase(uuid, '-');
  return uuid;
}

}  // namespace

Result<EnergyMeter> EnergyMeter::open(const std::string& file) {
  return attempt([&] {
    void* nvml = dlopen(file.empty() ? "libnvidia-ml.so.1" : file.c_str(), RTLD_NOW);
    if (nvml == nullptr) fail(error("can't load NVML: {}", dlerror()));
    unsigned count = 0;
    int result = nvml_function<int()>(nvml, "nvmlInit_v2")();
    if (result == kNvmlSuccess) result = nvml_function<int(unsigned*)>(nvml, "nvmlDeviceGetCount_v2")(&count);
    if (result != kNvmlSuccess) fail(error("NVML can't start: error {}", result));
    EnergyMeter meter;
    meter.read_millijoules_ =
        nvml_function<int(void*, unsigned long long*)>(nvml, "nvmlDeviceGetTotalEnergyConsumption");
    meter.read_milliwatts_ = nvml_function<int(void*, unsigned*)>(nvml, "nvmlDeviceGetPowerUsage");
    auto* get_handle = nvml_function<int(unsigned, void**)>(nvml, "nvmlDeviceGetHandleByIndex_v2");
    auto* get_uuid = nvml_function<int(void*, char*, unsigned)>(nvml, "nvmlDeviceGetUUID");
    // Other jobs' GPUs may be listed, and out of reach.
    for (unsigned index = 0; index < count; ++index) {
      void* handle = nullptr;
      std::array<char, 96> uuid{};
      if (get_handle(index, &handle) == kNvmlSuccess &&
          get_uuid(handle, uuid.data(), uuid.size()) == kNvmlSuccess)
        meter.gpus_.push_back({handle, hex_digits_of(uuid.data())});
    }
    return meter;
  });
}

// A counter's value is up to date only when it has just moved. A GPU with no counter has its power summed up.
void EnergyMeter::sample(Gpu& gpu) {
  std::vector<Reading>& readings = log_.gpus[gpu.uuid];
  unsigned long long millijoules = 0;
  unsigned milliwatts = 0;
  if (read_millijoules_(gpu.handle, &millijoules) == kNvmlSuccess) {
    if (std::exchange(gpu.counter, millijoules).value_or(millijoules) < millijoules)
      readings.push_back({now(), static_cast<double>(millijoules) / 1e3});
  } else if (!gpu.counter && read_milliwatts_(gpu.handle, &milliwatts) == kNvmlSuccess) {
    const uint64_t time = now();
    const Reading last = readings.empty() ? Reading{time, 0} : readings.back();
    readings.push_back({time, last.joules + 1e-12 * milliwatts * (time - last.time)});
  }
}

void EnergyMeter::sample() {
  for (Gpu& gpu : gpus_) sample(gpu);
  std::this_thread::sleep_for(kSamplePeriod);
}

void EnergyMeter::sample_at_rest() {
  for (const uint64_t end = now() + kRestNanoseconds; now() < end;) sample();
  sample();
}

void EnergyMeter::before_program() {
  sample_at_rest();
  log_.start = now();
}

EnergyLog EnergyMeter::after_program() {
  log_.end = now();
  sample_at_rest();
  return std::move(log_);
}

}  // namespace hkc::audit
