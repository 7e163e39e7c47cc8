// What --vote costs: the heat sample on softgpu under --supervise, with and without it.
//   TEST_REPEATS      replaces the sample's 200 rounds of 50 steps
//   TEST_INTERVAL_MS  replaces the 2,000 ms between checkpoints
#include "bench/support/measure.h"

namespace hkc::bench {
namespace {

double seconds_under(const std::string& vote) {
  const test::TempDir folder;
  const std::string interval = fmt::format("--interval={}ms", count_from("TEST_INTERVAL_MS", 2000));
  const std::string repeats = fmt::format("repeat={}", count_from("TEST_REPEATS", 200));
  const test::Command command{{test::built("bin/hkc"), "run", "--softgpu", "--supervise", vote, interval,
                               "--", test::built("samples/heat"), "n=256", "steps=50", repeats},
                              {{"SOFTGPU_DEVICES", "2"}},
                              folder.path()};
  test::Outcome outcome;
  const double seconds = seconds_of([&] { outcome = test::run(command); });
  if (outcome.status != 0 || outcome.err.find("warning") != std::string::npos)
    fail(error("the run with {} failed: {}", vote, outcome.err));
  return seconds;
}

void whole_job() {
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    samples.add("plain", seconds_under("--vote=no"));
    samples.add("voted", seconds_under("--vote"));
  }
  samples.compare("voted / plain", "voted", "plain", "2.2");
}

}  // namespace
}  // namespace hkc::bench

int main() { return hkc::bench::run_rows({{"job", hkc::bench::whole_job}}); }
