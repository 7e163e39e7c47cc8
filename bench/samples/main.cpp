// What hkc costs the eight classic benchmarks in each freeze mode. Prints Markdown.
#include <algorithm>
#include <iostream>

#include "bench/samples/classics.h"
#include "tests/scenarios/harness/trial.h"

namespace hkc::bench {
namespace {

const auto kStart = std::chrono::steady_clock::now();

// The most telling come first: a long loop, short kernels, barriers in a loop, and bandwidth.
std::vector<Classic> all_classics() {
  return {{"monte_carlo", {"ctas=8192", "threads=256", "paths=10000"}},
          {"scan", {"n=67108864"}},
          {"binomial_options", {"options=16384", "levels=2048"}},
          {"black_scholes", {"options=16000000"}},
          {"aligned_types", {"words=12582912", "ctas=2048"}},
          {"convolution", {"n=6144"}},
          {"walsh_transform", {"bits=25"}},
          {"mersenne_twister", {"generators=16384", "draws=6000"}}};
}

// `only` is "overhead", "checkpoints", or empty for both.
void print_tables(const std::string& only) {
  std::cout << (test::on_gpu() ? "Measured by the clock, on the driver that the loader finds.\n"
                               : "Measured on softgpu. These are not a GPU's figures.\n");
  const std::vector<Classic> classics = all_classics();
  if (only != "checkpoints")
    test::on_gpu() ? print_timed_overhead(classics) : print_counted_overhead(classics);
  if (only != "overhead") print_checkpoint_costs(classics);
}

}  // namespace

// On a GPU a sample repeats its launches for about a second, so that a checkpoint can find it busy.
const test::Scenario& Classic::scenario() const {
  if (scenario_) return *scenario_;
  std::vector<std::string> argv = {"samples/" + name_};
  if (!test::on_gpu()) return scenario_.emplace(argv);
  if (test::number_from_environment("TEST_SMALL_SAMPLES", 0) == 0)
    argv.insert(argv.end(), gpu_sizes_.begin(), gpu_sizes_.end());
  argv.emplace_back("repeat=2");
  const double round = round_milliseconds(test::Scenario(argv).undisturbed().err);
  argv.back() = fmt::format("repeat={:.0f}", std::max(3.0, 1000 / round));
  return scenario_.emplace(argv);
}

bool has_time_for(const Classic& classic) {
  const std::chrono::seconds budget(test::number_from_environment("TEST_SECONDS", 0));
  if (budget.count() == 0 || std::chrono::steady_clock::now() - kStart < budget) return true;
  std::cout << fmt::format("\nThe time is up: {} and those after it are left out.\n", classic.name());
  return false;
}

std::string run_undisturbed(const Classic& classic, const std::string& mode, const test::Environment& env) {
  test::Environment chosen = env;
  chosen.insert({{"HKC_FREEZE", mode}, {"SOFTGPU_STATS", "1"}});
  const test::Outcome outcome = test::Trial(classic.scenario(), chosen, {}).finish();
  if (const auto same = test::as_undisturbed(classic.scenario(), outcome); !same)
    fail(error("{}", same.message()));
  return outcome.err;
}

double round_milliseconds(const std::string& err) {
  constexpr std::string_view kLabel = "fastest round: ";
  const size_t at = err.find(kLabel);
  if (at == std::string::npos) fail(error("a sample printed no time\n{}", err));
  return std::stod(err.substr(at + kLabel.size()));
}

}  // namespace hkc::bench

int main(int argc, char** argv) {
  const std::string only = argc > 1 ? argv[1] : "";
  if (argc > 2 || (!only.empty() && only != "overhead" && only != "checkpoints")) {
    std::cerr << "usage: samples_bench [overhead | checkpoints]\n";
    return 2;
  }
  std::cout << std::unitbuf;
  const hkc::Status status = hkc::attempt([&] { hkc::bench::print_tables(only); });
  if (!status) std::cerr << status.error().message() << "\n";
  return status ? 0 : 1;
}
