#include "softgpu/driver/work/graph.h"

#include <algorithm>

#include "softgpu/driver/core/controls.h"

namespace softgpu::driver {
namespace {

std::vector<size_t> seeded_order(const std::vector<GraphCommand::Step>& steps) {
  std::vector<std::vector<size_t>> dependents(steps.size());
  std::vector<size_t> missing(steps.size());
  std::vector<size_t> ready;
  for (size_t index = 0; index < steps.size(); ++index) {
    for (const size_t earlier : steps[index].dependencies) dependents[earlier].push_back(index);
    missing[index] = steps[index].dependencies.size();
    if (missing[index] == 0) ready.push_back(index);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    std::swap(ready[mix(controls().seed, order.size()) % ready.size()], ready.back());
    order.push_back(ready.back());
    ready.pop_back();
    for (const size_t later : dependents[order.back()]) {
      if (--missing[later] == 0) ready.push_back(later);
    }
  }
  require(order.size() == steps.size());
  return order;
}

// Other commands never change, so a copy of a graph shares them. A child graph is made into a `Copy`.
template <class Copy>
CommandPtr command_for_copy(const Node& node) {
  const auto* child = dynamic_cast<const ChildGraphCommand*>(node.command.get());
  return child != nullptr ? std::make_shared<Copy>(*child->graph) : node.command;
}

}  // namespace

Graph::~Graph() {
  for (const auto& node : nodes) withdraw(*node);
}

Node& Graph::add(CommandPtr command, std::span<const CUgraphNode> dependencies) {
  std::vector<Node*> earlier;
  for (CUgraphNode handle : dependencies) earlier.push_back(&node_at(handle));
  Node& node = *nodes.emplace_back(publish<Node>());
  node.graph = this;
  node.id = new_id();
  node.command = std::move(command);
  node.dependencies = std::move(earlier);
  return node;
}

Node& Graph::node_at(CUgraphNode handle) const {
  const auto node = driver::node_at(handle);
  require(node->graph == this);
  return *node;
}

std::vector<Node*> Graph::dependents(const Node& node) const {
  std::vector<Node*> found;
  for (const auto& other : nodes) {
    if (std::ranges::count(other->dependencies, &node) != 0) found.push_back(other.get());
  }
  return found;
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = publish<Graph>();
  std::map<const Node*, Node*> copies;
  for (const auto& node : nodes) {
    Node& twin = copy->add(command_for_copy<ChildGraphCommand>(*node), {});
    twin.cloned_from = node->id;
    copies[node.get()] = &twin;
  }
  for (const auto& node : nodes) {
    for (const Node* earlier : node->dependencies)
      copies[node.get()]->dependencies.push_back(copies[earlier]);
  }
  return copy;
}

GraphCommand::GraphCommand(const Graph& graph) {
  std::map<const Node*, size_t> indices;
  for (const auto& node : graph.nodes) indices.emplace(node.get(), indices.size());
  for (const auto& node : graph.nodes) {
    Step& step = steps.emplace_back(Step{node->id, command_for_copy<GraphCommand>(*node)});
    for (const Node* earlier : node->dependencies) step.dependencies.push_back(indices[earlier]);
  }
  order_ = seeded_order(steps);
}

void GraphCommand::enqueue(Stream& stream) const {
  for (const size_t index : order_) {
    if (steps[index].enabled) steps[index].command->enqueue(stream);
  }
}

GraphCommand::Step& Executable::step_of(CUgraphNode node) const {
  const auto found = std::ranges::find(command->steps, node_at(node)->id, &GraphCommand::Step::node);
  require(found != command->steps.end());
  return *found;
}

std::shared_ptr<Graph> graph_at(CUgraph handle) { return lookup<Graph>(handle, CUDA_ERROR_INVALID_VALUE); }
std::shared_ptr<Node> node_at(CUgraphNode handle) { return lookup<Node>(handle, CUDA_ERROR_INVALID_VALUE); }

std::shared_ptr<Executable> executable_at(CUgraphExec handle) {
  return lookup<Executable>(handle, CUDA_ERROR_INVALID_VALUE);
}

}  // namespace softgpu::driver
