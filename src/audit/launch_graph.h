// What one process has asked of its GPUs, what each piece had to wait for, and how long each took.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/audit/steps.h"

namespace hkc::audit {

// Times are in nanoseconds.
struct Node {
  Kind kind = Kind::order;
  std::string name;             // A kernel's is mangled.
  uint64_t stream = 0;          // 0 for a wait of the host.
  std::vector<uint32_t> after;  // The nodes that it depends on. All come before it.
  bool in_graph = false;

  // One that is not timed starts and ends when the last of `after` ends.
  bool timed = false;
  uint64_t queued = 0;  // When the driver got it.
  uint64_t start = 0;
  uint64_t end = 0;

  std::string
      variant;  // The name under which a rewritten kernel ran. This and the next two are only for such.
  uint64_t ctas = 0;
  uint64_t threads = 0;

  uint64_t wait = 0;          // The longest that a checkpoint would have waited for its end.
  std::optional<size_t> row;  // For a kernel: its KernelReport::id.
  double joules = 0;

  uint64_t duration() const { return end - start; }
};

struct StreamFacts {
  uint64_t context = 0;
  StreamType type = StreamType::legacy;
  std::string gpu;  // Its UUID, as 32 hex digits.
};

struct LaunchGraph {
  uint64_t pid = 0;
  std::string program;
  std::map<uint64_t, StreamFacts> streams;
  std::vector<Node> nodes;
  uint64_t whole_graphs = 0;  // Launches of CUDA graphs whose nodes could not be timed one by one.
};

struct GraphFigures {
  uint64_t pieces = 0;  // Timed nodes.
  uint64_t work = 0;    // The sum of their times.
  uint64_t critical_time = 0;
  std::vector<uint32_t> critical_path;  // The timed nodes of the longest chain, in order.
  uint64_t most_at_once = 0;            // If each started as soon as those that it depends on had ended.
  const Node* longest_wait = nullptr;   // Null if nothing would hold a checkpoint up.

  double parallelism() const { return critical_time == 0 ? 0 : static_cast<double>(work) / critical_time; }
};

GraphFigures figures_of(const LaunchGraph& graph);

// The nodes of a path that have one kind and name.
struct PathPart {
  const Node* first = nullptr;
  uint64_t count = 0;
  uint64_t time = 0;
};

// Those that take longest first.
std::vector<PathPart> parts_of_path(const LaunchGraph& graph, const std::vector<uint32_t>& path);

// The node's name as people read it.
std::string label_of(const Node& node);

}  // namespace hkc::audit
