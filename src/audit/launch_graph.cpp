#include "src/audit/launch_graph.h"

#include <algorithm>

#include "src/base/format.h"

namespace hkc::audit {
namespace {

// When each node would end, if all started as early as they may and kept their durations.
std::vector<uint64_t> earliest_ends(const std::vector<Node>& nodes) {
  std::vector<uint64_t> ends;
  ends.reserve(nodes.size());
  for (const Node& node : nodes) {
    uint64_t start = 0;
    for (const uint32_t earlier : node.after) start = std::max(start, ends[earlier]);
    ends.push_back(start + node.duration());
  }
  return ends;
}

std::vector<uint32_t> longest_chain(const std::vector<Node>& nodes, const std::vector<uint64_t>& ends) {
  std::vector<uint32_t> chain;
  for (uint32_t at = std::ranges::max_element(ends) - ends.begin();;) {
    if (nodes[at].timed) chain.push_back(at);
    if (nodes[at].after.empty()) break;
    at = std::ranges::max(nodes[at].after, {}, [&](uint32_t earlier) { return ends[earlier]; });
  }
  std::ranges::reverse(chain);
  return chain;
}

uint64_t widest_moment(const std::vector<Node>& nodes, const std::vector<uint64_t>& ends) {
  std::vector<std::pair<uint64_t, int>> changes;  // At one time, the ends come first.
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].duration() > 0)
      changes.insert(changes.end(), {{ends[i] - nodes[i].duration(), 1}, {ends[i], -1}});
  }
  std::ranges::sort(changes);
  int64_t running = 0;
  int64_t most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, running += change);
  return most;
}

}  // namespace

GraphFigures figures_of(const LaunchGraph& graph) {
  GraphFigures figures;
  if (graph.nodes.empty()) return figures;
  for (const Node& node : graph.nodes) {
    figures.pieces += node.timed;
    figures.work += node.duration();
  }
  const std::vector<uint64_t> ends = earliest_ends(graph.nodes);
  figures.critical_time = std::ranges::max(ends);
  figures.critical_path = longest_chain(graph.nodes, ends);
  figures.most_at_once = widest_moment(graph.nodes, ends);
  const Node& worst = *std::ranges::max_element(graph.nodes, {}, &Node::wait);
  if (worst.wait > 0) figures.longest_wait = &worst;
  return figures;
}

std::vector<PathPart> parts_of_path(const LaunchGraph& graph, const std::vector<uint32_t>& path) {
  std::vector<PathPart> parts;
  std::map<std::pair<Kind, std::string_view>, size_t> places;
  for (const uint32_t index : path) {
    const Node& node = graph.nodes[index];
    const auto [place, is_new] = places.try_emplace({node.kind, node.name}, parts.size());
    PathPart& part = is_new ? parts.emplace_back(PathPart{&node}) : parts[place->second];
    ++part.count;
    part.time += node.duration();
  }
  std::ranges::stable_sort(parts, std::greater(), &PathPart::time);
  return parts;
}

std::string label_of(const Node& node) {
  if (node.kind != Kind::kernel) return node.name;
  return node.name.empty() ? "(unknown)" : demangle(node.name);
}

}  // namespace hkc::audit
