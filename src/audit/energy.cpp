#include "src/audit/energy.h"

#include <algorithm>

namespace hkc::audit {
namespace {

double joules_at(const std::vector<Reading>& readings, uint64_t time) {
  const auto next = std::ranges::upper_bound(readings, time, {}, &Reading::time);
  if (next == readings.begin()) return next->joules;
  const Reading& last = next[-1];
  if (next == readings.end()) return last.joules;
  return last.joules + (next->joules - last.joules) * (time - last.time) / (next->time - last.time);
}

double watts(double joules, uint64_t nanoseconds) { return joules * 1e9 / nanoseconds; }

void share_among(const std::vector<Node*>& nodes, const std::vector<Reading>& readings) {
  std::map<uint64_t, int> changes;
  for (const Node* node : nodes) {
    ++changes[node->start];
    --changes[node->end];
  }
  std::map<uint64_t, double> share_until;  // What a node would have got by then, had it always been running.
  double share = 0;
  double used = 0;
  int running = 0;
  for (const auto& [time, change] : changes) {
    const double before = std::exchange(used, joules_at(readings, time));
    if (running > 0) share += (used - before) / running;
    share_until[time] = share;
    running += change;
  }
  for (Node* node : nodes) node->joules = share_until[node->end] - share_until[node->start];
}

std::optional<double> idle_power(std::vector<Node*> nodes, const std::vector<Reading>& readings) {
  std::ranges::sort(nodes, {}, &Node::start);
  auto next = nodes.begin();
  uint64_t busy_until = 0;
  double joules = 0;
  uint64_t time = 0;
  for (size_t i = 1; i < readings.size(); ++i) {
    for (; next != nodes.end() && (*next)->start < readings[i].time; ++next)
      busy_until = std::max(busy_until, (*next)->end);
    if (busy_until > readings[i - 1].time) continue;
    joules += readings[i].joules - readings[i - 1].joules;
    time += readings[i].time - readings[i - 1].time;
  }
  return time == 0 ? std::nullopt : std::optional(watts(joules, time));
}

}  // namespace

Result<Energy> share_energy(const EnergyLog& log, std::vector<LaunchGraph>& graphs) {
  std::map<std::string, std::vector<Node*>> on_gpu;
  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  for (LaunchGraph& graph : graphs) {
    for (Node& node : graph.nodes) {
      if (node.duration() == 0 || node.kind == Kind::host) continue;
      on_gpu[graph.streams.at(node.stream).gpu].push_back(&node);
      first = std::min(first, node.start);
      last = std::max(last, node.end);
    }
  }
  if (on_gpu.empty()) return error("no work was timed");
  Energy energy{.idle_watts = 0};
  for (const auto& [gpu, nodes] : on_gpu) {
    const auto found = log.gpus.find(gpu);
    if (found == log.gpus.end() || found->second.empty() || found->second.front().time > first ||
        found->second.back().time < last)
      return error("NVML's readings do not cover the work of GPU {}", gpu);
    const std::vector<Reading>& readings = energy.readings[gpu] = found->second;
    share_among(nodes, readings);
    energy.joules += joules_at(readings, log.end) - joules_at(readings, log.start);
    energy.work_watts += watts(joules_at(readings, last) - joules_at(readings, first), last - first);
    const std::optional<double> idle = idle_power(nodes, readings);
    energy.idle_watts = idle && energy.idle_watts ? std::optional(*idle + *energy.idle_watts) : std::nullopt;
  }
  return energy;
}

}  // namespace hkc::audit
