// Has a CUDA graph record events around each of its nodes. This calls the driver, as stopwatch.h does.
//
// The app names the nodes of its own graph when it changes an executable one, so a clone would not do. The
// added nodes are in the app's graph only while that is instantiated, or updates an executable graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/audit/steps.h"
#include "src/cuda/timing/stopwatch.h"

namespace hkc::cuda::timing {

class TimingNodes {
 public:
  // False if the driver won't describe the graph. It must come first.
  bool read(CUgraph graph);
  // False, with the graph as it was, if it can't take them. Nodes can't be taken out of a graph that
  // allocates memory, and events could change the meaning of a conditional node or of a programmatic
  // dependency.
  bool add(CUcontext context);
  void remove();

  // The journal's `node` lines.
  std::string lines() const;
  std::shared_ptr<GraphEvents> events() const { return events_; }

 private:
  // Child graphs are laid out flat, between two nodes that only give order.
  struct Node {
    audit::Kind kind = audit::Kind::order;
    std::string name;
    CUevent event = nullptr;
    std::vector<uint32_t> after;
    CUgraph graph = nullptr;
    CUgraphNode handle = nullptr;
    std::vector<CUgraphNode> dependencies;  // In its own graph.
  };

  // These fail() if the driver does. The first two return the numbers of the nodes that end what they have
  // read.
  std::vector<uint32_t> read_graph(CUgraph graph, std::optional<uint32_t> entry);
  uint32_t read_node(Node node);
  void add_events(CUcontext context);

  std::vector<Node> nodes_;
  bool can_take_events_ = true;
  std::vector<CUgraphNode> added_;
  std::shared_ptr<GraphEvents> events_ = std::make_shared<GraphEvents>();
};

}  // namespace hkc::cuda::timing
