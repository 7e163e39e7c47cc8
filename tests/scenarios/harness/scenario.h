// A CUDA program, and what it does when left alone. Runs on softgpu, or on the machine's GPU under
// TEST_GPU=1.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

// The number in the environment variable `name`, or else `fallback`.
uint64_t number_from_environment(const char* name, uint64_t fallback);

// `base`, with `added` on top.
Environment operator+(const Environment& base, Environment added);

// What selects the device.
Environment device_environment();

// Managed memory can hang a GPU that others share. So there a test ends as skipped before it starts a program
// with "managed" in an argument or its name, unless TEST_MANAGED=1.
void skip_unwanted_managed_memory(const std::vector<std::string>& argv);

// The count called `name` in what SOFTGPU_STATS=1 printed.
uint64_t softgpu_count(const std::string& err, std::string_view name);

class Scenario {
 public:
  // Runs `argv`, whose first word is a path in the build folder, without hkc. It must succeed.
  explicit Scenario(std::vector<std::string> argv, const Environment& env = {});
  // A case of a program in programs/ that is built on program.cuh. On a GPU it is sized up until it lasts
  // long enough to be caught by the clock, and `trips` is only where that starts.
  static Scenario of_case(const std::string& program, const std::string& name, unsigned trips = 400);

  const std::vector<std::string>& argv() const { return argv_; }
  const Outcome& undisturbed() const { return undisturbed_; }
  // The length of the undisturbed run: on softgpu the first, on a GPU the second.
  uint64_t instructions() const { return instructions_; }
  std::chrono::duration<double> duration() const { return duration_; }

 private:
  std::vector<std::string> argv_;
  Outcome undisturbed_;
  uint64_t instructions_ = 0;
  std::chrono::duration<double> duration_{};
};

}  // namespace hkc::test
