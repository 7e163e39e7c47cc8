#include "tools/hkc/audit_trace.h"

#include <algorithm>
#include <numeric>

#include "src/base/file.h"
#include "tools/hkc/reports_json.h"

namespace hkc::cli {
namespace {

class TraceWriter {
 public:
  TraceWriter(int fd, const audit::Report& report) : fd_(fd), report_(report) {
    for (const audit::LaunchGraph& graph : report.graphs) {
      for (const audit::Node& node : graph.nodes) {
        if (node.timed) origin_ = std::min(origin_, node.queued);
      }
    }
  }

  void write() {
    text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
    for (const audit::LaunchGraph& graph : report_.graphs) add_process(graph);
    if (report_.energy) add_power(*report_.energy);
    write_all(fd_, text_ + "\n]}\n").value();
  }

 private:
  static constexpr size_t kMostUnwritten = 1 << 20;
  // The tracks that come before those of the streams.
  enum Track : uint64_t { kCriticalPath = 1, kCheckpointWait, kHost };

  static std::string microseconds(uint64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

  void add(char phase, uint64_t track, uint64_t time, std::string_view name, const std::string& more) {
    text_ += fmt::format("{}\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{},\"name\":{},{}}}",
                         std::exchange(separator_, ","), phase, process_, first_track_ + track,
                         microseconds(time - std::min(time, origin_)), json_string(name), more);
    if (text_.size() > kMostUnwritten) write_all(fd_, std::exchange(text_, "")).value();
  }

  void add_name(std::string_view what, uint64_t track, std::string_view name) {
    add('M', track, 0, what, fmt::format(R"("args":{{"name":{}}})", json_string(name)));
  }

  // Slices of one track must not overlap, and the nodes of a CUDA graph may. So a stream gets as many tracks
  // as it needs.
  std::vector<uint64_t> assign_tracks(const audit::LaunchGraph& graph) {
    struct Lane {
      uint64_t track;
      uint64_t free_from;
    };
    std::vector<uint32_t> by_start(graph.nodes.size());
    std::iota(by_start.begin(), by_start.end(), 0);
    std::ranges::stable_sort(by_start, {}, [&](uint32_t i) { return graph.nodes[i].start; });
    std::map<uint64_t, std::vector<Lane>> streams;
    std::vector<uint64_t> tracks(graph.nodes.size(), kHost);
    for (const uint32_t i : by_start) {
      const audit::Node& node = graph.nodes[i];
      if (node.stream == 0) continue;
      std::vector<Lane>& lanes = streams[node.stream];
      auto lane = std::ranges::find_if(lanes, [&](Lane each) { return each.free_from <= node.start; });
      if (lane == lanes.end()) {
        lane = lanes.insert(lane, {++last_track_, 0});
        const auto type = static_cast<size_t>(graph.streams.at(node.stream).type);
        add_name("thread_name", lane->track,
                 fmt::format("stream {} ({})", node.stream, audit::kStreamWords[type]));
      }
      lane->free_from = node.end;
      tracks[i] = lane->track;
    }
    return tracks;
  }

  void add_node(const audit::Node& node, size_t id, uint64_t track, bool critical) {
    std::string after;
    for (const uint32_t earlier : node.after) after += fmt::format("{}{}", after.empty() ? "" : ",", earlier);
    std::string more = node.timed ? R"("dur":)" + microseconds(node.duration()) : R"("s":"t")";
    more += fmt::format(R"(,"cat":"{}","args":{{"id":{},"after":[{}],"critical":{})", word_for(node.kind), id,
                        after, critical);
    if (node.timed && report_.energy) more += fmt::format(R"(,"joules":{})", node.joules);
    add(node.timed ? 'X' : 'i', track, node.start, label_of(node), more + "}");
  }

  void add_process(const audit::LaunchGraph& graph) {
    // Viewers take a track's number for a thread id, which no two processes share.
    first_track_ += std::exchange(last_track_, kHost);
    process_ = first_track_ + kCriticalPath;
    add_name("process_name", kCriticalPath, fmt::format("{} (pid {})", graph.program, graph.pid));
    add_name("thread_name", kCriticalPath, "critical path");
    add_name("thread_name", kCheckpointWait, "longest wait for a checkpoint");
    add_name("thread_name", kHost, "host");
    const std::vector<uint64_t> tracks = assign_tracks(graph);
    const audit::GraphFigures figures = figures_of(graph);
    const std::vector<uint32_t>& path = figures.critical_path;
    for (size_t i = 0; i < graph.nodes.size(); ++i)
      add_node(graph.nodes[i], i, tracks[i], std::ranges::binary_search(path, i));
    for (const uint32_t i : path) {
      const audit::Node& node = graph.nodes[i];
      add('X', kCriticalPath, node.start, label_of(node),
          R"("cat":"critical-path","dur":)" + microseconds(node.duration()));
    }
    // An arrow shows where the path goes over to another track.
    for (size_t i = 1; i < path.size(); ++i) {
      if (tracks[path[i - 1]] == tracks[path[i]]) continue;
      const std::string arrow = fmt::format(R"("cat":"critical-path","bp":"e","id":{})", ++arrows_);
      for (const auto& [phase, at] : {std::pair('s', path[i - 1]), std::pair('f', path[i])})
        add(phase, tracks[at], graph.nodes[at].start + graph.nodes[at].duration() / 2, "critical path",
            arrow);
    }
    if (const audit::Node* worst = figures.longest_wait) {
      add('X', kCheckpointWait, worst->end - worst->wait, "for " + label_of(*worst),
          R"("cat":"checkpoint-wait","dur":)" + microseconds(worst->wait));
    }
  }

  void add_power(const audit::Energy& energy) {
    first_track_ += last_track_;
    process_ = first_track_ + 1;
    add_name("process_name", 1, "power");
    for (const auto& [gpu, readings] : energy.readings) {
      for (size_t i = 1; i < readings.size(); ++i) {
        const audit::Reading& last = readings[i - 1];
        if (readings[i].time <= std::max(origin_, last.time)) continue;
        const double watts = (readings[i].joules - last.joules) * 1e9 / (readings[i].time - last.time);
        add('C', 1, last.time, "GPU " + gpu, fmt::format(R"("args":{{"watts":{:.1f}}})", watts));
      }
    }
  }

  int fd_;
  const audit::Report& report_;
  uint64_t origin_ = UINT64_MAX;
  std::string text_;
  const char* separator_ = "";
  uint64_t process_ = 0;
  uint64_t first_track_ = 0;
  uint64_t last_track_ = 0;
  uint64_t arrows_ = 0;
};

}  // namespace

void write_trace(int fd, const audit::Report& report) { TraceWriter(fd, report).write(); }

}  // namespace hkc::cli
