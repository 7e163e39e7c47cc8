// The time that hkc adds to a sample's fastest round of launches.
#include <cmath>
#include <iostream>

#include "bench/samples/classics.h"

namespace hkc::bench {

void print_timed_overhead(const std::vector<Classic>& classics) {
  std::cout << "\n| Sample | No hkc, ms | cta | inflight | inflight, direct path |\n|---|--:|--:|--:|--:|\n";
  double logarithms = 0;
  unsigned rows = 0;
  for (const Classic& classic : classics) {
    if (rows > 0 && !has_time_for(classic)) break;
    const double plain = round_milliseconds(classic.scenario().undisturbed().err);
    const auto ratio = [&](const char* mode, const char* path) {
      return round_milliseconds(run_undisturbed(classic, mode, {{"HKC_DATA_PATH", path}})) / plain;
    };
    const std::array ratios{ratio("cta", "driver"), ratio("inflight", "driver"), ratio("inflight", "direct")};
    std::string row = fmt::format("| {} | {:.3f} |", classic.name(), plain);
    for (const double each : ratios) row += fmt::format(" {:+.2f}% |", 100 * (each - 1));
    std::cout << row << "\n";
    logarithms += std::log(ratios[1]);
    ++rows;
  }
  std::cout << fmt::format("\ninflight: {:+.2f}% in time, as the geometric mean of these {}\n",
                           100 * (std::exp(logarithms / rows) - 1), rows);
}

}  // namespace hkc::bench
