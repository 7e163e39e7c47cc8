// hkc plan: the best intervals for a job, and what checkpoints and failures will then cost it.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <sstream>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "src/image/reader.h"
#include "src/jobs/failure_log.h"
#include "src/jobs/plan/model.h"
#include "src/jobs/plan/plot.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/reports_json.h"

namespace hkc::cli {
namespace {

using jobs::describe_seconds;
using Figures = std::map<std::string, double>;
using Parser = std::optional<double> (*)(std::string_view);

constexpr std::array<const char*, 4> kLevelNames{"local", "partner", "parity", "shared"};
constexpr std::array<const char*, 3> kActivityNames{"work", "checkpoint", "restart"};
constexpr unsigned kMostNodes = 100'000;

struct Question {
  std::vector<std::string> names;  // Of the levels.
  jobs::System system;
  double mtbf = 0;
  unsigned nodes = 0;  // 0: not given.
  std::optional<jobs::Activities> power;
};

std::optional<double> parse_seconds(std::string_view text) {
  const auto time = parse_duration(text);
  return time ? std::optional(std::chrono::duration<double>(*time).count()) : std::nullopt;
}

// A node's MTBF may be decades, which no setting can be.
std::optional<double> parse_number(std::string_view text, std::string_view unit) {
  const std::string word = normalised(text);
  double number = 0;
  const auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (problem != std::errc{} || trim(end) != unit || !(number >= 0 && number < 1e9)) return std::nullopt;
  return number;
}

std::optional<double> parse_plain(std::string_view text) { return parse_number(text, ""); }

double time_above_zero(const std::string& flag, const std::string& text) {
  constexpr double kYear = 365.25 * 86400;
  const std::optional<double> years = parse_number(text, "y");
  const double seconds = years ? *years * kYear : parse_seconds(text).value_or(0);
  if (seconds < 1e-3) fail(error("{} takes a time above 0, such as 90s, 12h or 5y, not '{}'", flag, text));
  return seconds;
}

// "local=5s,shared=2m". A value with no name is that of `unnamed`, if there is such.
Figures parse_figures(const Arguments& arguments, const std::string& flag, std::span<const char* const> names,
                      Parser parse, const std::string& unnamed = "") {
  Figures figures;
  std::istringstream items(arguments.has(flag) ? arguments[flag] : "");
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    const std::string name = equals == std::string::npos ? unnamed : normalised(item.substr(0, equals));
    const std::optional<double> value = parse(item.substr(equals + 1));
    if (!value || std::ranges::count(names, name) == 0 || !figures.emplace(name, *value).second)
      fail(error("bad entry '{}' in {}", item, flag));
  }
  return figures;
}

void read_mtbf(const Arguments& arguments, Question& question) {
  if (arguments.given.count("--mtbf") + arguments.given.count("--node-mtbf") +
          arguments.given.count("--log") >
      1)
    fail(error("give only one of --mtbf, --node-mtbf and --log"));
  if (arguments.has("--nodes")) {
    question.nodes = parse_count(arguments["--nodes"]).value_or(0);
    if (question.nodes < 1 || question.nodes > kMostNodes)
      fail(error("--nodes takes a number from 1 to {}, not '{}'", kMostNodes, arguments["--nodes"]));
  }
  if (arguments.has("--node-mtbf")) {
    if (question.nodes == 0) fail(error("--node-mtbf needs --nodes"));
    question.mtbf = time_above_zero("--node-mtbf", arguments["--node-mtbf"]) / question.nodes;
  } else if (arguments.has("--mtbf")) {
    question.mtbf = time_above_zero("--mtbf", arguments["--mtbf"]);
  } else if (arguments.has("--log")) {
    const jobs::FailureCount count = jobs::count_failures(arguments["--log"]).value();
    if (count.failures == 0 || count.seconds <= 0) fail(error("{} records no failure", arguments["--log"]));
    question.mtbf = count.seconds / count.failures;
  } else {
    question.mtbf = std::chrono::duration<double>(load_settings(setting_variables())->mtbf).count();
    if (question.mtbf == 0) fail(error("give --mtbf, --node-mtbf with --nodes, or --log"));
  }
}

void read_levels(const Arguments& arguments, Question& question) {
  Figures costs = parse_figures(arguments, "--cost", kLevelNames, parse_seconds, "shared");
  if (arguments.has("--image")) {
    if (!costs.empty()) fail(error("give either --cost or --image"));
    const image::Timing timing =
        image::Reader::open(arguments["--image"], {.any_owner = true, .open_bases = false})->timing();
    costs["shared"] = std::max(timing.stall_us, timing.written_us) / 1e6;
    question.system.stall = timing.stall_us / 1e6;
  }
  if (costs.empty()) fail(error("give --cost or --image"));
  if (arguments.has("--stall")) question.system.stall = time_above_zero("--stall", arguments["--stall"]);

  const std::string only = costs.size() == 1 ? costs.begin()->first : "";
  Figures restarts = parse_figures(arguments, "--restart", kLevelNames, parse_seconds, only);
  Figures shares = parse_figures(arguments, "--failures", kLevelNames, parse_plain);
  if (!only.empty() && shares.empty()) shares[only] = 100;
  double total = 0;
  for (const char* name : kLevelNames) {
    if (!costs.contains(name)) {
      if (restarts.contains(name) || shares.contains(name)) fail(error("--cost lacks the level {}", name));
      continue;
    }
    const double least = question.names.empty() ? 0 : question.system.levels.back().cost;
    if (costs[name] <= 0 || costs[name] < least)
      fail(error("the cost of {} must be above 0, and no less than that of the level before it", name));
    if (shares[name] <= 0) fail(error("--failures must say what share of failures needs the level {}", name));
    total += shares[name];
    question.names.emplace_back(name);
    question.system.levels.push_back({costs[name], restarts.contains(name) ? restarts[name] : costs[name],
                                      shares[name] / 100 / question.mtbf});
  }
  if (std::abs(total - 100) > 1e-6) fail(error("the shares in --failures add up to {:g}, not 100", total));
  if (question.system.stall > question.system.levels[0].cost)
    fail(error("--stall is part of the cost, so it can't be longer than that of {}", question.names[0]));
}

Question read_question(const Arguments& arguments) {
  Question question;
  read_mtbf(arguments, question);
  read_levels(arguments, question);
  if (arguments.has("--power") || arguments.has("--audit")) {
    Figures watts = parse_figures(arguments, "--power", kActivityNames, parse_plain);
    if (arguments.has("--audit")) watts.merge(power_in_audit(arguments["--audit"]));
    watts.emplace("restart", watts["checkpoint"]);
    if (watts["work"] <= 0 || watts["checkpoint"] <= 0)
      fail(error("--power needs watts above 0, as in work=700,checkpoint=200"));
    question.power = {watts["work"], watts["checkpoint"], watts["restart"]};
  }
  return question;
}

// Blocking, and in the background if the stall is known.
std::vector<jobs::System> modes_of(const jobs::System& system) {
  std::vector<jobs::System> modes{{system.levels, std::nullopt}};
  if (system.stall) modes.push_back(system);
  return modes;
}

const char* name_of(const jobs::System& mode) { return mode.stall ? "background" : "blocking"; }

void print_trimmed(std::string line) { print_line(line.erase(line.find_last_not_of(' ') + 1)); }

// HKC_INTERVAL starts once the image is written, by when the job has done some of its work.
std::string as_settings(const Question& question, const jobs::System& mode, const jobs::Schedule& schedule) {
  const double written_meanwhile = mode.stall ? mode.levels[0].cost - *mode.stall : 0;
  const double pause = std::max(schedule.interval - written_meanwhile, 1e-3);
  std::string text = fmt::format("HKC_INTERVAL={:.{}f}s", pause, pause < 100 ? 3 : 0);
  if (question.names == std::vector<std::string>{"shared"}) return text;
  for (size_t i = 0; i < question.names.size(); ++i)
    text += fmt::format("{}{}:{}", i == 0 ? " HKC_LEVELS=" : ",", question.names[i], schedule.every[i]);
  return text;
}

void print_schedules(const Question& question) {
  std::string head = fmt::format("{:<12}{:<8}", "MODE", "LEAST");
  for (std::string name : question.names) {
    std::ranges::transform(name, name.begin(), ::toupper);
    head += fmt::format("{:<11}", question.names.size() == 1 ? "INTERVAL" : name);
  }
  print("{}EFFICIENCY{}", head, question.power ? "  IN ENERGY" : "");
  std::vector<std::string> settings;
  const auto row = [&](const jobs::System& mode, const char* goal, const jobs::Activities& power) {
    const jobs::Schedule best = jobs::best_schedule(mode, power);
    std::string line = fmt::format("{:<12}{:<8}", name_of(mode), goal);
    for (const unsigned every : best.every)
      line += fmt::format("{:<11}", describe_seconds(every * best.interval));
    line += fmt::format("{:>9.2f}%", 100 * jobs::efficiency(mode, best));
    if (question.power)
      line += fmt::format("{:>10.2f}%", 100 * jobs::efficiency(mode, best, *question.power));
    print_line(line);
    settings.push_back(fmt::format("{:<12}{:<8}{}", name_of(mode), goal, as_settings(question, mode, best)));
  };
  for (const jobs::System& mode : modes_of(question.system)) {
    row(mode, "time", jobs::kOneWatt);
    if (question.power) row(mode, "energy", *question.power);
  }
  print_line("");
  for (const std::string& line : settings) print_line(line);
}

void print_plot(const Question& question) {
  std::vector<jobs::Curve> curves;
  for (const jobs::System& mode : modes_of(question.system)) {
    const jobs::Schedule best = jobs::best_schedule(mode);
    curves.push_back(
        {mode.stall ? 'o' : '*', name_of(mode), best.interval, jobs::shortest_interval(mode, best.every),
         [mode, best](double interval) { return jobs::efficiency(mode, {interval, best.every}); }});
  }
  for (const std::string& line : jobs::plot(curves)) print_line(line);
}

void print_scaling(const Question& question) {
  std::string head = fmt::format("{:>7}  {:>10}", "NODES", "MTBF");
  head += fmt::format("  {:>19}  {:>19}", "BLOCKING", question.system.stall ? "BACKGROUND" : "");
  print_trimmed(head);
  for (unsigned nodes = 1; nodes <= kMostNodes; nodes *= 10) {
    const double scale = static_cast<double>(nodes) / question.nodes;
    jobs::System scaled = question.system;
    for (jobs::Level& level : scaled.levels) level.rate *= scale;
    std::string line = fmt::format("{:>7}  {:>10}", nodes, describe_seconds(question.mtbf / scale));
    for (const jobs::System& mode : modes_of(scaled)) {
      const jobs::Schedule best = jobs::best_schedule(mode);
      line += fmt::format("  {:>10} {:>7.2f}%", describe_seconds(best.interval),
                          100 * jobs::efficiency(mode, best));
    }
    print_line(line);
  }
}

int plan(const Arguments& arguments) {
  const Result<Question> question = attempt([&] { return read_question(arguments); });
  if (!question) {
    log_error("{}; see 'hkc plan --help'", question.error().what);
    return kExitUsage;
  }
  print("The job fails every {} on average.", describe_seconds(question->mtbf));
  if (arguments.has("--audit")) {
    print("It draws {:.0f} W at work, {:.0f} W in a checkpoint and {:.0f} W in a restart.",
          question->power->working, question->power->checkpointing, question->power->restarting);
  }
  constexpr double kHopeless = 1e-4;
  if (jobs::efficiency(question->system, jobs::best_schedule(question->system)) < kHopeless) {
    print("At these costs it would next to never get past a checkpoint.");
    return kExitNo;
  }
  print_line("");
  print_schedules(*question);
  print_line("");
  print_plot(*question);
  if (question->nodes != 0) {
    print_line("");
    print_scaling(*question);
  }
  return 0;
}

}  // namespace

Command plan_command() {
  return {
      "plan",
      "Find the best checkpoint intervals, and their efficiency",
      {{"--mtbf", "TIME", "The job's mean time between failures; by default HKC_MTBF"},
       {"--node-mtbf", "TIME", "The same for one node, as in 5y"},
       {"--nodes", "COUNT", "The job's nodes, up to 100000"},
       {"--log", "FILE", "Take the MTBF from a failure log"},
       {"--cost", "TIMES",
        "From a request until the checkpoint is safe: 2m, or for each storage level, as in\n"
        "local=10s,partner=30s,parity=1m,shared=10m"},
       {"--stall", "TIME", "How long the program stands still; adds checkpoints in the background"},
       {"--image", "IMAGE", "Take the cost and the stall from an image"},
       {"--restart", "TIMES", "From a failure until the job runs again, as for --cost; by default the cost"},
       {"--failures", "SHARES",
        "The percentage of failures that need each level, as in local=50,parity=45,shared=5"},
       {"--power", "WATTS", "As in work=700,checkpoint=200[,restart=200]; adds the plans for least energy"},
       {"--audit", "FILE", "Take the watts that --power does not give from a report of hkc audit --json"}},
      plan};
}

}  // namespace hkc::cli
