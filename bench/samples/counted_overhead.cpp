// The instructions, global loads and barriers that the run variants add, kernel by kernel.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "bench/samples/classics.h"
#include "tests/scenarios/harness/trial.h"

namespace hkc::bench {
namespace {

constexpr double kTargetMeanPercent = 2;
constexpr double kTargetWorstPercent = 5;
constexpr double kTargetAddedWithoutLoop = 12;

struct Counts {
  double threads = 0;
  double instructions = 0;
  double loads = 0;
  double barriers = 0;
};

// Sums the lines of kernels whose names start with `kernel`, as its variants' do.
Counts counts_of(const std::string& kernel, const std::string& err) {
  Counts counts;
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("softgpu: kernel " + kernel)) continue;
    counts.threads += test::softgpu_count(line, "threads");
    counts.instructions += test::softgpu_count(line, "instructions");
    counts.loads += test::softgpu_count(line, "loads");
    counts.barriers += test::softgpu_count(line, "barriers");
  }
  if (counts.threads == 0) fail(error("softgpu did not run {}\n{}", kernel, err));
  return counts;
}

// "void copy<Record<1u, 4u> >(...)" becomes "copy<Record<1u, 4u> >".
std::string short_name(const std::string& kernel) {
  const std::string name = demangle(kernel);
  const size_t start = name.starts_with("void ") ? 5 : 0;
  return name.substr(start, name.find('(') - start);
}

class Table {
 public:
  void add(const Classic& classic) {
    std::map<std::string, std::string> stats;
    for (const char* mode : kModes) stats[mode] = run_undisturbed(classic, mode);
    const test::Outcome scan =
        test::run({{test::built("bin/hkc-ptx"), "scan", "--json", classic.scenario().argv()[0]}});
    const nlohmann::json plans = nlohmann::json::parse(scan.out);
    for (const nlohmann::json& plan : plans.at("kernels")) add_kernel(classic, plan, stats);
  }

  void print_summary() const {
    double logarithms = 0;
    for (const double ratio : looping_ratios_) logarithms += std::log(ratio);
    const double mean = 100 * (std::exp(logarithms / looping_ratios_.size()) - 1);
    const double worst = 100 * (std::ranges::max(looping_ratios_) - 1);
    std::cout << fmt::format(
        "\nKernels that loop, inflight: {:.2f}% more instructions as a geometric mean (target {}%: {}), "
        "{:.2f}% at "
        "worst (target {}%: {})\nKernels that don't: at most {:.1f} more a thread (target {}: {})\n",
        mean, kTargetMeanPercent, verdict(mean <= kTargetMeanPercent), worst, kTargetWorstPercent,
        verdict(worst <= kTargetWorstPercent), most_added_without_loop_, kTargetAddedWithoutLoop,
        verdict(most_added_without_loop_ <= kTargetAddedWithoutLoop));
  }

 private:
  void add_kernel(const Classic& classic, const nlohmann::json& plan,
                  const std::map<std::string, std::string>& stats) {
    const std::string kernel = plan.at("name");
    const bool loops = plan.at("loops");
    const Counts plain = counts_of(kernel, classic.scenario().undisturbed().err);
    const auto added = [&](const char* mode, double Counts::* count) {
      return (counts_of(kernel, stats.at(mode)).*count - plain.*count) / plain.threads;
    };
    const double length = plain.instructions / plain.threads;
    std::string row = fmt::format("| {} | `{}` | {} | {:.0f} |", classic.name(), short_name(kernel),
                                  loops ? "yes" : "no", length);
    for (const char* mode : kModes) {
      const double more = added(mode, &Counts::instructions);
      row += loops ? fmt::format(" {:+.2f}% |", 100 * more / length) : fmt::format(" {:+.1f} |", more);
    }
    std::cout << fmt::format("{} {:.2f} | {:.2f} |\n", row, added("inflight", &Counts::loads),
                             added("inflight", &Counts::barriers));

    const double more = added("inflight", &Counts::instructions);
    if (loops) {
      looping_ratios_.push_back(1 + more / length);
    } else {
      most_added_without_loop_ = std::max(most_added_without_loop_, more);
    }
  }

  std::vector<double> looping_ratios_;
  double most_added_without_loop_ = 0;
};

}  // namespace

void print_counted_overhead(const std::vector<Classic>& classics) {
  std::cout << "\nCounts are for each thread. Added loads and barriers are inflight's.\n\n"
               "| Sample | Kernel | Loops | Instructions, no hkc | drain | cta | inflight | Added loads | "
               "Added barriers |\n"
               "|---|---|---|--:|--:|--:|--:|--:|--:|\n";
  Table table;
  for (const Classic& classic : classics) table.add(classic);
  table.print_summary();
}

}  // namespace hkc::bench
