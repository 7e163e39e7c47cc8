// What a piece of code was compiled for, and which devices can run it. An SM is 10 * major + minor.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace hkc::ptx {

struct Target {
  // sm_100, sm_100f, sm_100a. Where several fit a device, the driver takes the last.
  enum class Reach : uint8_t { portable, family, exact };

  unsigned sm = 0;
  Reach reach = Reach::portable;

  auto operator<=>(const Target&) const = default;
  std::string suffix() const;  // "90a"
  std::string name() const { return "sm_" + suffix(); }

  bool cubin_runs_on(unsigned device_sm) const;
  bool ptx_runs_on(unsigned device_sm) const;
};

// From "sm_90a", "compute_90a", "90a" or "9.0a".
std::optional<Target> target_named(std::string_view name);

// A PTX module's .version: major, then minor.
using Version = std::tuple<unsigned, unsigned>;
// The newest that a driver for CUDA 12 or later compiles. `cuda_version` is as in 13000.
Version newest_ptx_version(unsigned cuda_version);

}  // namespace hkc::ptx
