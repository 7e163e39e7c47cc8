#include "tools/hkc/reports_json.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "src/base/settings/settings.h"
#include "src/base/size_limit.h"
#include "src/base/version.h"

namespace hkc::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string as_text(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace); }

double in_ms(uint64_t ns) { return static_cast<double>(ns) / 1e6; }

Json graph_as_json(const audit::LaunchGraph& graph) {
  const audit::GraphFigures figures = figures_of(graph);
  Json parts = Json::array();
  for (const audit::PathPart& part : parts_of_path(graph, figures.critical_path)) {
    parts.push_back({{"kind", word_for(part.first->kind)},
                     {"name", part.first->name},
                     {"pieces", part.count},
                     {"total_ms", in_ms(part.time)}});
  }
  std::set<std::string> gpus;
  for (const auto& [number, stream] : graph.streams) gpus.insert(stream.gpu);
  const audit::Node* worst = figures.longest_wait;
  return {{"pid", graph.pid},
          {"program", graph.program},
          {"gpus", gpus},
          {"pieces", figures.pieces},
          {"work_ms", in_ms(figures.work)},
          {"critical_path_ms", in_ms(figures.critical_time)},
          {"critical_path", parts},
          {"average_parallelism", figures.parallelism()},
          {"most_parallelism", figures.most_at_once},
          {"longest_wait_ms", in_ms(worst != nullptr ? worst->wait : 0)},
          {"longest_wait_for", worst != nullptr ? Json(worst->name) : Json()},
          {"whole_graphs", graph.whole_graphs}};
}

Json energy_as_json(const Result<audit::Energy>& energy) {
  if (!energy) return {};
  return {{"joules", energy->joules},
          {"work_watts", energy->work_watts},
          {"idle_watts", energy->idle_watts ? Json(*energy->idle_watts) : Json()}};
}

}  // namespace

std::string findings_as_json(const std::vector<doctor::Finding>& findings, bool ready) {
  utsname system{};
  uname(&system);
  Json checks = Json::array();
  for (const doctor::Finding& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"result", word_for(finding.verdict)},
                      {"needed", finding.needed},
                      {"detail", finding.detail},
                      {"advice", finding.advice},
                      {"log", finding.log}});
  }
  return as_text({{"ok", ready},
                  {"hkc_version", version()},
                  {"linux", system.release},
                  {"glibc", gnu_get_libc_version()},
                  {"root", geteuid() == 0},
                  {"settings", setting_variables()},
                  {"checks", checks}});
}

std::string audit_as_json(const audit::Report& report) {
  const auto if_cupti = [&](const Json& value) { return report.has_cupti ? value : Json(); };
  const auto ms = [&](uint64_t ns) { return report.timed ? Json(in_ms(ns)) : Json(); };
  Json kernels = Json::array();
  for (const audit::KernelReport& kernel : report.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"freeze", kernel.freeze},
                       {"reason", kernel.reason},
                       {"launches", kernel.launches},
                       {"unseen_launches", if_cupti(kernel.unseen)},
                       {"total_ms", ms(kernel.total_ns)},
                       {"longest_ms", ms(kernel.longest_ns)},
                       {"wait_ms", ms(kernel.wait_ns)},
                       {"joules", report.energy ? Json(kernel.joules) : Json()}});
  }
  Json graphs = Json::array();
  for (const audit::LaunchGraph& graph : report.graphs) graphs.push_back(graph_as_json(graph));
  const audit::KernelReport* worst = report.worst();
  return as_text({{"processes", report.processes},
                  {"kernels", kernels},
                  {"worst_wait_ms", ms(worst != nullptr ? worst->wait_ns : 0)},
                  {"unseen", if_cupti({{"launches", report.unseen_launches()},
                                       {"allocations", report.unseen_allocations},
                                       {"bytes", report.unseen_bytes}})},
                  {"graphs", graphs},
                  {"energy", energy_as_json(report.energy)},
                  {"incomplete", report.gaps}});
}

std::map<std::string, double> power_in_audit(const std::string& path) {
  const Json report =
      Json::parse(read_within(path, {256 << 20, "an audit's report"}).value(), nullptr, false);
  if (!report.contains("energy")) fail(error("{} is no report of `hkc audit --json -o FILE`", path));
  const Json& energy = report["energy"];
  std::map<std::string, double> watts;
  for (const auto& [key, activity] :
       {std::pair("work_watts", "work"), std::pair("idle_watts", "checkpoint")}) {
    if (energy.contains(key) && energy[key].is_number() && energy[key] > 0.0 && energy[key] < 1e9)
      watts[activity] = energy[key];
  }
  if (watts.empty()) fail(error("{} has no power figures, since NVML did not measure that run", path));
  return watts;
}

std::string json_string(std::string_view text) { return as_text(text); }

}  // namespace hkc::cli
