// The eight classic benchmarks, and the tables that samples_bench prints about them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tests/scenarios/harness/scenario.h"

namespace hkc::bench {

// A sample, which is sized and run without hkc when it is first needed.
class Classic {
 public:
  // The samples' defaults suit softgpu, and `gpu_sizes` a GPU.
  Classic(std::string name, std::vector<std::string> gpu_sizes)
      : name_(std::move(name)), gpu_sizes_(std::move(gpu_sizes)) {}

  const std::string& name() const { return name_; }
  const test::Scenario& scenario() const;

 private:
  std::string name_;
  std::vector<std::string> gpu_sizes_;
  mutable std::optional<test::Scenario> scenario_;
};

// False, with a line that says so, once TEST_SECONDS have passed since the benchmark began.
bool has_time_for(const Classic& classic);

inline constexpr std::array<const char*, 3> kModes = {"drain", "cta", "inflight"};

// Undisturbed runs under hkc against runs without it: by softgpu's counts, or by a GPU's time.
void print_counted_overhead(const std::vector<Classic>& classics);
void print_timed_overhead(const std::vector<Classic>& classics);

// Freeze latency, image size and restart time.
void print_checkpoint_costs(const std::vector<Classic>& classics);

// Runs a sample under hkc with no checkpoint, checks its result, and returns its stderr.
std::string run_undisturbed(const Classic& classic, const std::string& mode,
                            const test::Environment& env = {});

// The time that a sample reports for its fastest round.
double round_milliseconds(const std::string& err);

inline const char* verdict(bool met) { return met ? "met" : "MISSED"; }

}  // namespace hkc::bench
