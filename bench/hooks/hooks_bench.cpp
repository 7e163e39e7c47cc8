// What hkc adds to each driver call, over a driver that does nothing.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace {

struct Row {
  std::string name;
  double first = 0;
  double second = 0;
};

std::vector<Row> measure(hkc::test::Environment env, std::vector<std::string> argv = {}) {
  env["LD_LIBRARY_PATH"] = hkc::test::built("bench/idle_driver");
  argv.insert(argv.begin(), hkc::test::built("bench/idle_driver/hook_loops"));
  const hkc::test::Outcome outcome = hkc::test::run({argv, env});
  if (outcome.status != 0)
    hkc::fail(hkc::error("the loops failed with status {}: {}", outcome.status, outcome.err));
  std::vector<Row> rows;
  std::istringstream lines(outcome.out);
  for (Row row; lines >> row.name >> row.first >> row.second;) rows.push_back(row);
  return rows;
}

}  // namespace

int main() {
  const std::vector<Row> plain = measure({});
  const hkc::test::Environment with_hkc = {{"LD_PRELOAD", hkc::test::built("lib/libhkc.so")},
                                           {"HKC_CACHE", "off"}};
  const std::vector<Row> hooked = measure(with_hkc);
  std::printf("%-22s %9s %7s %19s\n", "call", "added ns", "target", "added driver calls");
  for (size_t i = 0; i + 1 < hooked.size(); ++i) {
    const std::string& name = plain[i].name;
    const bool launch = name.starts_with("launch");
    const double target = launch ? 250 : 100.0 * (1 + std::count(name.begin(), name.end(), '+'));
    const double added = hooked[i].first - plain[i].first;
    const double calls = hooked[i].second - plain[i].second;
    std::printf("%-22s %9.1f %7.0f %19.3f%s%s\n", name.c_str(), added, target, calls,
                launch ? " (target 0.1)" : "", added > target || (launch && calls > 0.1) ? "  MISSED" : "");
  }
  std::printf(
      "ten million launches: peak memory grew by %.0f KiB (target: flat); %.0f were of the run variant\n",
      hooked.back().first, hooked.back().second);
  for (const char* streams : {"1000", "10000", "100000"}) {
    const Row each = measure(with_hkc, {streams}).at(0);
    std::printf("%6s streams, each with a launch of a variant: %.0f ns and %.1f KiB for each\n", streams,
                each.first, each.second);
  }
}
