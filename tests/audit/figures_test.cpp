// The figures of the launch graph and of energy, on prepared records whose times are exact.
#include <gmock/gmock.h>

#include <sstream>

#include "src/audit/report.h"

namespace hkc::test {
namespace {

using audit::GraphFigures;
using audit::Report;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

// Written with '|' for a tab. Stream 1 is the legacy stream, and 2 to 4 are non-blocking.
void add_prepared(Report& report, std::string text) {
  text =
      "gpu|2|2048|32\nstream|1|1|legacy|g\nstream|2|1|non-blocking|g\nstream|3|1|non-blocking|g\n"
      "stream|4|1|non-blocking|g\n" +
      text + "end\n";
  std::ranges::replace(text, '|', '\t');
  std::istringstream journal(text);
  report.add_journal(journal);
}

Report prepared(const std::string& text) {
  Report report;
  add_prepared(report, text);
  return report;
}

std::string summary_of(const Report& report) {
  const GraphFigures figures = figures_of(report.graphs.at(0));
  std::string path;
  for (const uint32_t node : figures.critical_path) path += report.graphs[0].nodes[node].name;
  return fmt::format("work {} path {} {} most {}", figures.work, figures.critical_time, path,
                     figures.most_at_once);
}

// The GPU ran b, c and d one after another, but need not have.
constexpr const char* kDiamond = R"(asked|1|1|2|kernel|0|a
asked|2|1|2|record|7|
asked|3|1|3|wait|7|
asked|4|1|4|wait|7|
asked|5|1|2|kernel|0|b
asked|6|1|3|kernel|0|c
asked|7|1|4|copy|0|d
asked|8|1|3|record|7|
asked|9|1|2|wait|7|
asked|10|1|4|record|7|
asked|11|1|2|wait|7|
asked|12|1|2|kernel|0|e
timed|1|0|100|100|110|0|0|
timed|5|0|101|110|130|0|0|
timed|6|0|102|130|180|32|256|c_hkc_run
timed|7|0|150|180|210|0|0|
timed|12|0|205|210|215|0|0|
)";

TEST(GraphFigures, OfADiamond) {
  const Report report = prepared(std::string("plan|c_hkc_run|cta|uses %smid\n") + kDiamond);
  EXPECT_EQ(summary_of(report), "work 115 path 65 ace most 3");
  const GraphFigures figures = figures_of(report.graphs[0]);
  EXPECT_DOUBLE_EQ(figures.parallelism(), 115.0 / 65);
  // c was queued for longer, but stops after either of its two waves.
  EXPECT_EQ(figures.longest_wait->name, "d");
  EXPECT_EQ(figures.longest_wait->wait, 60U);
  EXPECT_EQ(report.kernels[0].name, "c");
  EXPECT_EQ(report.kernels[0].wait_ns, 25U);
  EXPECT_THAT(report.gaps, ElementsAre());
}

TEST(GraphFigures, AWaitOfTheHostOrdersOnlyItsThreadAndWhatCameBeforeIt) {
  const std::string times = "timed|1|0|1|1|11|0|0|\ntimed|2|0|1|11|111|0|0|\ntimed|3|0|1|111|112|0|0|\n";
  const auto with = [&](const char* wait) {
    return summary_of(prepared("asked|1|1|2|kernel|0|a\nasked|2|9|2|kernel|0|b\n" + std::string(wait) +
                               "asked|3|1|3|kernel|0|c\n" + times));
  };
  EXPECT_EQ(with("waited|1|2|stream|2\n"), "work 111 path 111 abc most 1");
  EXPECT_EQ(with("waited|1|2|context|1\n"), "work 111 path 111 abc most 1");
  EXPECT_EQ(with("waited|1|1|stream|2\n"), "work 111 path 110 ab most 2");
  EXPECT_EQ(with("waited|9|2|stream|2\n"), "work 111 path 110 ab most 2");
  EXPECT_EQ(with("asked|4|1|2|record|7|\nwaited|1|3|event|7\n"), "work 111 path 111 abc most 1");
  EXPECT_EQ(with("asked|4|1|2|record|7|\ndestroyed|7\nwaited|1|4|event|7\n"), "work 111 path 110 ab most 2");
}

TEST(GraphFigures, AGraphWithoutItsNodesTimesIsOnePiece) {
  const Report report = prepared(R"(graph|5
node|kernel|0|a
node|kernel|0|b
asked|1|1|2|graph|5|G
asked|2|1|3|graph|5|G
timed|1|0|1|1|41|0|0|
timed|1|1|1|1|11|0|0|
timed|2|0|1|41|71|0|0|
timed|2|1|1|41|51|0|0|
timed|2|2|1|41|71|0|0|
)");
  EXPECT_EQ(summary_of(report), "work 80 path 70 Gb most 2");
  EXPECT_EQ(report.graphs[0].whole_graphs, 1U);
}

TEST(GraphFigures, SaysWhatHasNoTimesAndRefusesNonsense) {
  EXPECT_THAT(prepared("asked|1|1|2|kernel|0|a\n").gaps,
              ElementsAre(HasSubstr("1 pieces of work have no times")));
  for (const char* line : {"asked|1|1|9|kernel|0|a\n", "asked|1|1|2|frob|0|a\n", "waited|1|1|stream|2\n",
                           "node|kernel|0|a\n", "graph|1\nnode|kernel|0|a|0\n", "timed|1|0|1|5|4|0|0|\n"})
    EXPECT_FALSE(attempt([&] { prepared(line); })) << line;
}

TEST(Energy, IsSharedAmongTheWorkOfAllProcesses) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const auto kernel = [&](const char* name, uint64_t start, uint64_t end) {
    return fmt::format("asked|1|1|2|kernel|0|{}\ntimed|1|0|0|{}|{}|0|0|\n", name, start * kSecond,
                       end * kSecond);
  };
  Report report = prepared(kernel("a", 2, 6));
  add_prepared(report, kernel("b", 5, 8));
  // 50 W until 2 s, 300 W until 6 s, 100 W until 8 s, and 50 W again.
  audit::EnergyLog log{.start = 1 * kSecond, .end = 9 * kSecond};
  log.gpus["g"] = {
      {0, 0}, {2 * kSecond, 100}, {6 * kSecond, 1300}, {8 * kSecond, 1500}, {10 * kSecond, 1600}};
  log.gpus["unused"] = {{0, 0}, {10 * kSecond, 9999}};
  report.add_energy(log);
  EXPECT_THAT(report.kernels[0].joules, DoubleNear(3 * 300 + 150, 1e-6));
  EXPECT_THAT(report.kernels[1].joules, DoubleNear(150 + 2 * 100, 1e-6));
  EXPECT_THAT(report.energy->joules, DoubleNear(1500, 1e-6));
  EXPECT_THAT(report.energy->work_watts, DoubleNear(1400.0 / 6, 1e-6));
  EXPECT_THAT(*report.energy->idle_watts, DoubleNear(50, 1e-6));
  log.gpus["g"].resize(3);
  report.add_energy(log);
  EXPECT_THAT(report.energy.error().what, HasSubstr("do not cover"));
}

}  // namespace
}  // namespace hkc::test
