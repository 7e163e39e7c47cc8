#include <algorithm>
#include <iostream>
#include <span>

#include "bench/samples/classics.h"
#include "src/image/reader.h"
#include "tests/scenarios/harness/trial.h"

namespace hkc::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kTargetFreezeInstructions = 50000;
constexpr std::array<double, 3> kMoments = {0.15, 0.4, 0.65};

struct Costs {
  double freeze = 0;  // Instructions for each resident thread on softgpu, milliseconds on a GPU.
  double image_bytes = 0;
  double restart_milliseconds = 0;
};

double instructions_to_freeze(const std::string& err) {
  const size_t at = err.find("softgpu: since hold:");
  const std::string line = err.substr(at, err.find('\n', at) - at);
  return 1.0 * test::softgpu_count(line, "instructions") /
         std::max<uint64_t>(1, test::softgpu_count(line, "resident_threads"));
}

Costs measure(const test::Scenario& scenario, const std::string& mode, double moment) {
  test::Trial trial(scenario, {{"HKC_FREEZE", mode}, {"HKC_EXIT", "1"}, {"SOFTGPU_STATS", "1"}}, {moment});
  const std::string path = trial.checkpoint().image;
  const std::string err = trial.finish().err;
  const image::Reader image = image::Reader::open(path).value();

  const Clock::time_point start = Clock::now();
  trial.restart(path, {{"HKC_LOG", "debug"}});
  trial.process().await_err("the program runs again");
  const std::chrono::duration<double, std::milli> restart = Clock::now() - start;
  if (const auto same = test::as_undisturbed(scenario, trial.finish()); !same)
    fail(error("{}", same.message()));

  return {test::on_gpu() ? image.timing().freeze_us / 1e3 : instructions_to_freeze(err),
          static_cast<double>(image.totals().stored), restart.count()};
}

// The worst freeze, the largest image and the median restart.
Costs measure(const test::Scenario& scenario, const std::string& mode) {
  Costs summary;
  std::vector<double> restarts;
  // On a GPU each takes seconds, and time there is short.
  for (const double moment : std::span(kMoments).first(test::on_gpu() ? 1 : kMoments.size())) {
    const Costs costs = measure(scenario, mode, moment);
    summary.freeze = std::max(summary.freeze, costs.freeze);
    summary.image_bytes = std::max(summary.image_bytes, costs.image_bytes);
    restarts.push_back(costs.restart_milliseconds);
  }
  std::ranges::sort(restarts);
  summary.restart_milliseconds = restarts[restarts.size() / 2];
  return summary;
}

}  // namespace

void print_checkpoint_costs(const std::vector<Classic>& classics) {
  std::cout << fmt::format(
      "\nEach cell is drain / cta / inflight.\n\n| Sample | Freeze, {} | Image, MiB | Restart, ms "
      "|\n|---|---|---|---|\n",
      test::on_gpu() ? "ms" : "instructions a resident thread");
  double worst_in_flight = 0;
  for (const Classic& classic : classics) {
    if (!has_time_for(classic)) break;
    const Costs drain = measure(classic.scenario(), "drain");
    const Costs cta = measure(classic.scenario(), "cta");
    const Costs inflight = measure(classic.scenario(), "inflight");
    const auto cell = [&](double Costs::* field, double unit, int digits) {
      return fmt::format("{1:.{0}f} / {2:.{0}f} / {3:.{0}f}", digits, drain.*field / unit, cta.*field / unit,
                         inflight.*field / unit);
    };
    std::cout << fmt::format("| {} | {} | {} | {} |", classic.name(),
                             cell(&Costs::freeze, 1, test::on_gpu() ? 2 : 0),
                             cell(&Costs::image_bytes, 1 << 20, 1), cell(&Costs::restart_milliseconds, 1, 0))
              << "\n";
    worst_in_flight = std::max(worst_in_flight, inflight.freeze);
  }
  if (test::on_gpu()) return;
  std::cout << fmt::format(
      "\nSlowest in-flight freeze: {:.0f} instructions a resident thread (target {:.0f}: {})\n",
      worst_in_flight, kTargetFreezeInstructions, verdict(worst_in_flight <= kTargetFreezeInstructions));
}

}  // namespace hkc::bench
