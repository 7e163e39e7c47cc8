// Graphs of commands.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

struct Graph;

struct Node : Object {
  Graph* graph = nullptr;
  uint64_t id = 0;
  uint64_t cloned_from = 0;  // A node's id.
  CommandPtr command;
  std::vector<Node*> dependencies;
};

struct Graph : Object {
  ~Graph() override;

  Node& add(CommandPtr command, std::span<const CUgraphNode> dependencies);
  // Refuses a node of another graph.
  Node& node_at(CUgraphNode handle) const;
  std::vector<Node*> dependents(const Node& node) const;
  std::shared_ptr<Graph> clone() const;

  std::vector<std::shared_ptr<Node>> nodes;
};

// What a graph held at one time, ready to be launched. It runs one node at a time, in an order that the
// dependencies allow and the seed picks.
class GraphCommand : public Command {
 public:
  struct Step {
    uint64_t node = 0;  // Its id.
    CommandPtr command;
    std::vector<size_t> dependencies;  // Indices of steps.
    bool enabled = true;
  };

  // Refuses a graph with a cycle.
  explicit GraphCommand(const Graph& graph);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_GRAPH; }
  void enqueue(Stream& stream) const override;

  std::vector<Step> steps;  // In the order in which the nodes were added.

 private:
  std::vector<size_t> order_;
};

// A node's own clone of a graph, which the program may go on changing.
class ChildGraphCommand : public Command {
 public:
  explicit ChildGraphCommand(const Graph& original) : graph(original.clone()) {}
  ~ChildGraphCommand() override { withdraw(*graph); }

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_GRAPH; }
  void enqueue(Stream& stream) const override { GraphCommand(*graph).enqueue(stream); }

  const std::shared_ptr<Graph> graph;
};

// Launches in progress are not affected by a change.
struct Executable : Object {
  // The step that was made from `node`.
  GraphCommand::Step& step_of(CUgraphNode node) const;

  std::shared_ptr<GraphCommand> command;
  uint64_t flags = 0;
  Markers last_launch;
};

std::shared_ptr<Graph> graph_at(CUgraph handle);
std::shared_ptr<Node> node_at(CUgraphNode handle);
std::shared_ptr<Executable> executable_at(CUgraphExec handle);

class EmptyCommand : public Command {
 public:
  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_EMPTY; }
  void enqueue(Stream&) const override {}
};

}  // namespace softgpu::driver
