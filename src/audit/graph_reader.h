// Makes a process's launch graph from the lines of steps.h, by CUDA's rules of order.
#pragma once

#include <map>
#include <string_view>
#include <variant>
#include <vector>

#include "src/audit/fields.h"
#include "src/audit/launch_graph.h"

namespace hkc::audit {

class GraphReader {
 public:
  // False if the line, whose first field is `word`, is not one of those.
  bool read(std::string_view word, Fields& fields);
  LaunchGraph build() const;

 private:
  class Builder;

  struct GraphNode {
    Kind kind;
    uint64_t object;
    std::string name;
    std::vector<uint32_t> after;
  };
  using Shape = std::vector<GraphNode>;

  struct Asked {
    uint64_t work;
    uint64_t thread;
    uint64_t stream;
    Kind kind;
    uint64_t object;
    std::string name;
    std::optional<size_t> shape;
  };
  struct Waited {
    uint64_t thread;
    uint64_t since;
    Awaited what;
    uint64_t which;
  };
  struct Destroyed {
    uint64_t object;
  };

  struct Timed {
    uint64_t queued = 0;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t ctas = 0;
    uint64_t threads = 0;
    std::string variant;
  };

  void read_asked(Fields& fields);
  void read_waited(Fields& fields);
  void read_node(Fields& fields);
  void read_timed(Fields& fields);

  LaunchGraph header_;  // All but the nodes.
  std::vector<std::variant<Asked, Waited, Destroyed>> steps_;
  std::vector<Shape> shapes_;
  std::map<uint64_t, size_t> shape_of_;                   // For each executable graph.
  std::map<std::pair<uint64_t, uint64_t>, Timed> times_;  // By work and part.
};

}  // namespace hkc::audit
