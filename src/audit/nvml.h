// Reads the GPUs' energy through NVML. `hkc audit` does so in its own process, so the app never loads it.
#pragma once

#include <string>
#include <vector>

#include "src/audit/energy.h"

namespace hkc::audit {

class EnergyMeter {
 public:
  // Loads `file`, or if that is empty the driver's NVML.
  static Result<EnergyMeter> open(const std::string& file);

  // Takes a reading of each GPU, and pauses until the next is due.
  void sample();
  // These two sample for a while before and after the program, since the counters move only now and then.
  // That also shows what the idle GPUs draw.
  void before_program();
  EnergyLog after_program();

 private:
  struct Gpu {
    void* handle = nullptr;
    std::string uuid;
    std::optional<unsigned long long> counter;  // Its last value.
  };

  void sample(Gpu& gpu);
  void sample_at_rest();

  int (*read_millijoules_)(void*, unsigned long long*) = nullptr;
  int (*read_milliwatts_)(void*, unsigned*) = nullptr;
  std::vector<Gpu> gpus_;
  EnergyLog log_;
};

}  // namespace hkc::audit
