// Programs with known graphs, on softgpu. Their times vary, so the report must agree with the trace.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using testing::ContainsRegex;
using testing::HasSubstr;

// The nodes of a trace of one process, by their ids.
class Trace {
 public:
  explicit Trace(const Json& trace) {
    std::map<int, std::map<double, double>> slices;
    for (const Json& event : trace["traceEvents"]) {
      if (event["ph"] == "X") slices[event["tid"]][event["ts"]] = event["dur"];
      if (event["ph"] == "X" && event["cat"] == "critical-path") marked += event["dur"].get<double>();
      if (event.contains("args") && event["args"].contains("after")) add(event);
    }
    for (const auto& [track, each] : slices) {
      double free_from = 0;
      for (const auto& [start, duration] : each)
        EXPECT_GE(start + 1e-6, std::exchange(free_from, start + duration)) << "track " << track;
    }
  }

  // For each piece of work, in order: its name, and those right before it. The program's last copy is left
  // out.
  std::string dependencies() const {
    std::string text;
    for (size_t i = 0; i + 1 < work_.size(); ++i) {
      const Piece& piece = nodes_[work_[i]];
      std::string direct;
      for (const size_t earlier : piece.before) {
        const auto lies_between = [&](size_t other) { return nodes_[other].before.contains(earlier); };
        if (std::ranges::none_of(piece.before, lies_between)) direct += nodes_[earlier].name;
      }
      text += (i == 0 ? "" : " ") + piece.name + (direct.empty() ? "" : "<" + direct);
    }
    return text;
  }

  // In microseconds.
  double work = 0;
  double longest_chain = 0;
  double flagged = 0;
  double marked = 0;

 private:
  struct Piece {
    std::string name;  // Empty unless it is work.
    std::set<size_t> before;
    double chain = 0;
    double end = 0;
  };

  void add(const Json& event) {
    const double duration = event.value("dur", 0.0);
    Piece piece{.end = event["ts"].get<double>() + duration};
    for (const size_t id : event["args"]["after"]) {
      const Piece& earlier = nodes_.at(id);
      EXPECT_LE(earlier.end, event["ts"].get<double>() + 1e-6);
      piece.before.insert(earlier.before.begin(), earlier.before.end());
      if (!earlier.name.empty()) piece.before.insert(id);
      piece.chain = std::max(piece.chain, earlier.chain);
    }
    if (event["ph"] == "X") {
      piece.name = event["cat"] == "kernel" ? event["name"] : event["cat"];
      work_.push_back(nodes_.size());
    }
    work += duration;
    longest_chain = std::max(longest_chain, piece.chain += duration);
    if (event["args"]["critical"]) flagged += duration;
    nodes_.push_back(piece);
  }

  std::vector<Piece> nodes_;
  std::vector<size_t> work_;
};

class Audited : public testing::Test {
 protected:
  Outcome hkc(Words words, Environment env = {}) const {
    words.insert(words.begin(), built("bin/hkc"));
    env.emplace("HKC_CACHE", "off");
    return run({words, env, folder_.path()});
  }

  Outcome audit(Words flags, const std::string& shape, const Environment& env = {}) const {
    flags.insert(flags.begin(), {"audit", "--softgpu"});
    flags.insert(flags.end(), {"--", built("programs/known_graphs"), shape});
    return hkc(flags, env);
  }

  Json json(const char* name) const { return Json::parse(read_file(folder_ / name).value()); }

  void check(const std::string& shape, const std::string& dependencies, int most,
             const Environment& env = {}) {
    SCOPED_TRACE(shape);
    const Outcome outcome = audit({"--json", "-o", "report", "--trace", "trace"}, shape, env);
    ASSERT_EQ(outcome.status, 0) << outcome.err << json("report")["incomplete"];
    const Json graph = json("report")["graphs"][0];
    const Trace trace(json("trace"));
    EXPECT_EQ(trace.dependencies(), dependencies);
    EXPECT_EQ(graph["most_parallelism"], most);
    EXPECT_NEAR(1e3 * graph["work_ms"].get<double>(), trace.work, 1e-3);
    for (const double path : {trace.longest_chain, trace.flagged, trace.marked})
      EXPECT_NEAR(1e3 * graph["critical_path_ms"].get<double>(), path, 1e-3);
    EXPECT_EQ(graph["whole_graphs"], shape == "allocating" ? 1 : 0);
  }

  TempDir folder_;
};

TEST_F(Audited, FollowsStreamsEventsAndTheHost) {
  for (const Environment& env : {Environment{}, {{"HKC_FREEZE", "drain"}}, {{"SOFTGPU_QUEUE", "4"}}}) {
    check("events", "a b<a c<a d<a e<bcd", 3, env);
    check("legacy", "a b e c<ab d<c", 3, env);
    check("host", "a b fill<a copy<bfill host<copy c<host", 2, env);
  }
  check("reset", "a b<a", 1);
}

TEST_F(Audited, FollowsTheNodesOfGraphs) {
  check("graph", "a b<a c<a d<a e<bcd a<e b<a c<a d<a e<bcd", 3);
  for (const Json& kernel : json("report").at("kernels").get<std::vector<Json>>())
    EXPECT_EQ(kernel["launches"], 2);
  check("nested", "a b<a c<b d<c", 1);
  check("updated", "a b<a c<b d<c", 1);
  check("allocating", "a graph<a c<graph", 1);
}

TEST_F(Audited, GivesPlanItsPower) {
  const Words plan{"plan", "--mtbf", "24h", "--cost", "1m", "--audit", "report"};
  audit({"--json", "-o", "report"}, "events");
  EXPECT_THAT(hkc(plan).err, HasSubstr("report has no power figures"));

  const Words metered{"--nvml", built("programs/libsteady_nvml.so"), "--json", "-o", "report"};
  Environment env{{"TEST_GPU_UUID", json("report")["graphs"][0]["gpus"][0]}};
  audit(metered, "events", env);
  EXPECT_GT(json("report")["kernels"][0]["joules"], 0.0);

  // A power that is summed up comes out exact, whenever the readings were taken.
  env.emplace("TEST_NO_COUNTER", "1");
  audit(metered, "events", env);
  EXPECT_THAT(hkc(plan).out, ContainsRegex("200 W at work, 200 W in a checkpoint.*IN ENERGY"));
  Words overridden = plan;
  overridden.insert(overridden.end(), {"--power", "checkpoint=90"});
  EXPECT_THAT(hkc(overridden).out, HasSubstr("200 W at work, 90 W in a checkpoint"));
}

TEST_F(Audited, SaysWhatIsWrongWithItsInput) {
  EXPECT_THAT(audit({}, "events").out, ContainsRegex("parallelism +[0-9.]+ on average, 3 at most.*no NVML"));
  EXPECT_THAT(audit({"--nvml", "nowhere"}, "events").err, HasSubstr("can't load NVML"));
  EXPECT_THAT(audit({"--trace", "no/folder"}, "events").err, HasSubstr("no/folder"));
  EXPECT_THAT(audit({"--trace", "one", "-o", "./one"}, "events").err, HasSubstr("the same file"));
  for (const char* text : {"", "[]", "{\"energy\":", "{\"energy\":{\"work_watts\":\"x\"}}"}) {
    write_file(folder_ / "bad", text).value();
    const Outcome outcome = hkc({"plan", "--mtbf", "1h", "--cost", "1m", "--audit", "bad"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, ContainsRegex("bad (is no report|has no power)"));
  }
}

}  // namespace
}  // namespace hkc::test
