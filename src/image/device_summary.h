// What an image says about the GPU side, for people and for the checks before a restart.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::image {

struct CtaRun {
  enum class State { finished, in_flight, unstarted };
  State state = State::finished;
  uint64_t count = 0;

  void fields(auto& io) { io.fixed(state, count); }
};
constexpr CtaRun::State last_value(CtaRun::State) { return CtaRun::State::unstarted; }

// A kernel caught part-way.
struct Launch {
  std::string kernel;  // Mangled.
  uint32_t grid[3] = {1, 1, 1};
  uint32_t block[3] = {1, 1, 1};
  uint64_t finished = 0;
  uint64_t in_flight = 0;
  uint64_t unstarted = 0;
  std::vector<CtaRun> map;  // In the order of linear CTA ids. Empty if it would be too long.

  void fields(auto& io) {
    io.fixed(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], finished, in_flight, unstarted,
             map);
  }
};

struct Gpu {
  std::string uuid;  // 32 hex digits.
  std::string name;
  int sm = 0;               // 90 for sm_90.
  uint64_t used_bytes = 0;  // What a restart needs free. 0 on a GPU that the app does not use.

  void fields(auto& io) { io.fixed(uuid, name, sm, used_bytes); }
};

struct DeviceSummary {
  bool initialised = false;  // False if the app has not called cuInit.
  int driver_version = 0;    // As cuDriverGetVersion; 0 if no driver is loaded.
  std::string driver_path;   // The libcuda that is loaded, with links resolved.
  std::vector<Gpu> gpus;     // Every GPU that the process sees.
  std::vector<Launch> launches;

  void fields(auto& io) { io.fixed(initialised, driver_version, driver_path, gpus, launches); }
};

// Adds the GPUs and the frozen kernels of another process of the job. It fail()s if their drivers differ.
void merge_device(DeviceSummary& into, const DeviceSummary& other);

}  // namespace hkc::image
