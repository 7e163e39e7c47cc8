// Graphs and their edges. Edge data only allows more overlap, so it is ignored.
#include <algorithm>

#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/graph.h"

namespace softgpu::driver {
namespace {

// With no array, gives the count. Otherwise fills the array, with nulls after the last node.
void list_nodes(const std::vector<Node*>& nodes, CUgraphNode* handles, CUgraphEdgeData* edges,
                size_t* count) {
  const size_t room = given(count);
  *count = handles != nullptr ? std::min(room, nodes.size()) : nodes.size();
  if (handles == nullptr) return;
  for (size_t index = 0; index < room; ++index)
    handles[index] = Handle(index < nodes.size() ? nodes[index] : nullptr);
  if (edges != nullptr) std::fill_n(edges, room, CUgraphEdgeData{});
}

void list_nodes_of(CUgraph graph, bool roots_only, CUgraphNode* handles, size_t* count) {
  std::vector<Node*> nodes;
  for (const auto& node : graph_at(graph)->nodes) {
    if (!roots_only || node->dependencies.empty()) nodes.push_back(node.get());
  }
  list_nodes(nodes, handles, nullptr, count);
}

}  // namespace

SOFTGPU_CALL(cuGraphCreate, 10000, CUgraph* graph, unsigned flags) {
  require(graph != nullptr && flags == 0);
  *graph = handle_of(publish<Graph>());
}

SOFTGPU_CALL(cuGraphDestroy, 10000, CUgraph graph) { withdraw(*graph_at(graph)); }

SOFTGPU_CALL(cuGraphClone, 10000, CUgraph* clone, CUgraph graph) {
  require(clone);
  *clone = handle_of(graph_at(graph)->clone());
}

SOFTGPU_CALL(cuGraphNodeFindInClone, 10000, CUgraphNode* twin, CUgraphNode original, CUgraph clone) {
  const auto& nodes = graph_at(clone)->nodes;
  const auto found = std::ranges::find(nodes, node_at(original)->id, &Node::cloned_from);
  require(found != nodes.end());
  given(twin) = handle_of(*found);
}

SOFTGPU_CALL(cuGraphDestroyNode, 10000, CUgraphNode handle) {
  const auto node = node_at(handle);
  for (const auto& other : node->graph->nodes) std::erase(other->dependencies, node.get());
  std::erase(node->graph->nodes, node);
  withdraw(*node);
}

SOFTGPU_CALL(cuGraphNodeGetType, 10000, CUgraphNode node, CUgraphNodeType* type) {
  given(type) = node_at(node)->command->type();
}

SOFTGPU_CALL(cuGraphGetNodes, 10000, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_nodes_of(graph, false, nodes, count);
}

SOFTGPU_CALL(cuGraphGetRootNodes, 10000, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_nodes_of(graph, true, nodes, count);
}

SOFTGPU_CALL(cuGraphGetEdges_v2, 12030, CUgraph graph, CUgraphNode* from, CUgraphNode* to,
             CUgraphEdgeData* edges, size_t* count) {
  std::vector<Node*> earlier;
  std::vector<Node*> later;
  for (const auto& node : graph_at(graph)->nodes) {
    earlier.insert(earlier.end(), node->dependencies.begin(), node->dependencies.end());
    later.resize(earlier.size(), node.get());
  }
  size_t room = given(count);
  list_nodes(earlier, from, edges, &room);
  list_nodes(later, to, nullptr, count);
}

SOFTGPU_CALL(cuGraphNodeGetDependencies_v2, 12030, CUgraphNode node, CUgraphNode* nodes,
             CUgraphEdgeData* edges, size_t* count) {
  list_nodes(node_at(node)->dependencies, nodes, edges, count);
}

SOFTGPU_CALL(cuGraphNodeGetDependentNodes_v2, 12030, CUgraphNode handle, CUgraphNode* nodes,
             CUgraphEdgeData* edges, size_t* count) {
  const auto node = node_at(handle);
  list_nodes(node->graph->dependents(*node), nodes, edges, count);
}

SOFTGPU_CALL(cuGraphAddDependencies_v2, 12030, CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
             const CUgraphEdgeData*, size_t count) {
  const auto graph = graph_at(handle);
  require(count == 0 || (from != nullptr && to != nullptr));
  for (size_t index = 0; index < count; ++index) {
    Node* earlier = &graph->node_at(from[index]);
    std::vector<Node*>& dependencies = graph->node_at(to[index]).dependencies;
    require(std::ranges::count(dependencies, earlier) == 0);
    dependencies.push_back(earlier);
  }
}

SOFTGPU_CALL(cuGraphRemoveDependencies_v2, 12030, CUgraph handle, const CUgraphNode* from,
             const CUgraphNode* to, const CUgraphEdgeData*, size_t count) {
  const auto graph = graph_at(handle);
  require(count == 0 || (from != nullptr && to != nullptr));
  for (size_t index = 0; index < count; ++index) {
    require(std::erase(graph->node_at(to[index]).dependencies, &graph->node_at(from[index])) != 0);
  }
}

SOFTGPU_CALL(cuGraphGetEdges, 10000, CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  body_cuGraphGetEdges_v2(graph, from, to, nullptr, count);
}

SOFTGPU_CALL(cuGraphNodeGetDependencies, 10000, CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  body_cuGraphNodeGetDependencies_v2(node, nodes, nullptr, count);
}

SOFTGPU_CALL(cuGraphNodeGetDependentNodes, 10000, CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  body_cuGraphNodeGetDependentNodes_v2(node, nodes, nullptr, count);
}

SOFTGPU_CALL(cuGraphAddDependencies, 10000, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
             size_t count) {
  body_cuGraphAddDependencies_v2(graph, from, to, nullptr, count);
}

SOFTGPU_CALL(cuGraphRemoveDependencies, 10000, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
             size_t count) {
  body_cuGraphRemoveDependencies_v2(graph, from, to, nullptr, count);
}

}  // namespace softgpu::driver
