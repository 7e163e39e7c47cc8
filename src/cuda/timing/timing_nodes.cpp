#include "src/cuda/timing/timing_nodes.h"

#include <map>

#include "src/base/log.h"

namespace hkc::cuda::timing {
namespace {

void check_graph_call(CUresult result) { driver::check(result, "the driver refuses"); }

// `list` is a driver call that gives a count if it gets no array.
template <class List>
std::vector<CUgraphNode> listed_nodes(List list) {
  size_t count = 0;
  check_graph_call(list(nullptr, &count));
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) check_graph_call(list(nodes.data(), &count));
  return nodes;
}

std::string kernel_name_of(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS launch{};
  const char* name = nullptr;
  if (HKC_CU(cuGraphKernelNodeGetParams_v2)(node, &launch) != CUDA_SUCCESS) return "";
  if (launch.func != nullptr && HKC_CU(cuFuncGetName)(&name, launch.func) == CUDA_SUCCESS) return name;
  CUkernel kernel = launch.func != nullptr ? reinterpret_cast<CUkernel>(launch.func) : launch.kern;
  return HKC_CU(cuKernelGetName)(&name, kernel) == CUDA_SUCCESS ? name : "";
}

}  // namespace

// Each node comes after those that it depends on, in an order that is the same for graphs of one topology.
std::vector<uint32_t> TimingNodes::read_graph(CUgraph graph, std::optional<uint32_t> entry) {
  std::map<CUgraphNode, Node> waiting;
  std::map<CUgraphNode, std::vector<CUgraphNode>> dependents;
  std::vector<CUgraphNode> ready;
  for (CUgraphNode handle : listed_nodes(std::bind_front(HKC_CU(cuGraphGetNodes), graph))) {
    Node& node = waiting[handle] = {.graph = graph, .handle = handle};
    std::vector<CUgraphEdgeData> edges;
    node.dependencies = listed_nodes([&](CUgraphNode* into, size_t* count) {
      edges.resize(*count);
      return HKC_CU(cuGraphNodeGetDependencies_v2)(handle, into, edges.empty() ? nullptr : edges.data(),
                                                   count);
    });
    for (const CUgraphEdgeData& edge : edges)
      can_take_events_ &= edge.type == 0 && edge.from_port == 0 && edge.to_port == 0;
    for (CUgraphNode earlier : node.dependencies) dependents[earlier].push_back(handle);
    if (node.dependencies.empty()) ready.push_back(handle);
    if (node.dependencies.empty() && entry) node.after.push_back(*entry);
  }
  std::vector<uint32_t> last;
  for (size_t next = 0; next < ready.size(); ++next) {
    CUgraphNode handle = ready[next];
    const uint32_t number = read_node(std::move(waiting.at(handle)));
    if (dependents[handle].empty()) last.push_back(number);
    for (CUgraphNode later : dependents[handle]) {
      Node& node = waiting.at(later);
      node.after.push_back(number);
      if (node.after.size() == node.dependencies.size()) ready.push_back(later);
    }
  }
  if (ready.size() != waiting.size()) fail(error("it has a cycle"));
  return last;
}

uint32_t TimingNodes::read_node(Node node) {
  using audit::Kind;
  CUgraphNodeType type{};
  check_graph_call(HKC_CU(cuGraphNodeGetType)(node.handle, &type));
  const auto is = [&](Kind kind, std::string name) { std::tie(node.kind, node.name) = std::tie(kind, name); };
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: is(Kind::kernel, kernel_name_of(node.handle)); break;
    case CU_GRAPH_NODE_TYPE_MEMCPY: is(Kind::copy, "memcpy node"); break;
    case CU_GRAPH_NODE_TYPE_MEMSET: is(Kind::fill, "memset node"); break;
    case CU_GRAPH_NODE_TYPE_HOST: is(Kind::host, "host node"); break;
    case CU_GRAPH_NODE_TYPE_EMPTY: is(Kind::order, "empty node"); break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: is(Kind::order, "memory operations node"); break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      is(Kind::record, "event record node");
      check_graph_call(HKC_CU(cuGraphEventRecordNodeGetEvent)(node.handle, &node.event));
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      is(Kind::wait, "event wait node");
      check_graph_call(HKC_CU(cuGraphEventWaitNodeGetEvent)(node.handle, &node.event));
      break;
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      CUgraph child = nullptr;
      check_graph_call(HKC_CU(cuGraphChildGraphNodeGetGraph)(node.handle, &child));
      const uint32_t entry = nodes_.size();
      nodes_.push_back({.name = "child graph begins", .after = node.after});
      node.after = read_graph(child, entry);
      if (node.after.empty()) node.after.push_back(entry);
      is(Kind::order, "child graph ends");
      break;
    }
    default: is(Kind::other, "node"); can_take_events_ = false;
  }
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

// A node's first event follows the second events of those before it, so that their times don't overlap.
void TimingNodes::add_events(CUcontext context) {
  const auto add_record = [&](CUgraph graph, const std::vector<CUgraphNode>& after, const Event& event) {
    if (!event) fail(error("can't make an event"));
    CUgraphNode added = nullptr;
    check_graph_call(
        HKC_CU(cuGraphAddEventRecordNode)(&added, graph, after.data(), after.size(), event.get()));
    return added_.emplace_back(added);
  };
  std::map<CUgraphNode, CUgraphNode> end_of;
  for (size_t number = 0; number < nodes_.size(); ++number) {
    const Node& node = nodes_[number];
    if (!audit::takes_time(node.kind)) continue;
    const GraphEvents::Part part{number + 1, take_event(context), take_event(context)};
    events_->parts.push_back(part);
    std::vector<CUgraphNode> after = node.dependencies;
    for (CUgraphNode& earlier : after) earlier = end_of.emplace(earlier, earlier).first->second;
    CUgraphNode start = add_record(node.graph, after, part.start);
    check_graph_call(HKC_CU(cuGraphAddDependencies_v2)(node.graph, &start, &node.handle, nullptr, 1));
    end_of[node.handle] = add_record(node.graph, {node.handle}, part.end);
  }
}

bool TimingNodes::read(CUgraph graph) {
  return static_cast<bool>(attempt([&] { read_graph(graph, std::nullopt); }));
}

bool TimingNodes::add(CUcontext context) {
  if (can_take_events_ && attempt([&] { add_events(context); })) return true;
  remove();
  return false;
}

void TimingNodes::remove() {
  for (; !added_.empty(); added_.pop_back()) HKC_CU(cuGraphDestroyNode)(added_.back());
}

std::string TimingNodes::lines() const {
  std::string lines;
  for (const Node& node : nodes_) {
    lines += fmt::format("node\t{}\t{}\t{}", word_for(node.kind), reinterpret_cast<uintptr_t>(node.event),
                         printable(node.name));
    for (const uint32_t earlier : node.after) lines += fmt::format("\t{}", earlier);
    lines += '\n';
  }
  return lines;
}

}  // namespace hkc::cuda::timing
