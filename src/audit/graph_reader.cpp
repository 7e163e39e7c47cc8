#include "src/audit/graph_reader.h"

#include <set>

namespace hkc::audit {

// Goes through the steps, and keeps for each stream, event, graph and thread the node that later work
// follows.
class GraphReader::Builder {
 public:
  explicit Builder(const GraphReader& reader) : reader_(reader), graph_(reader.header_) {}

  LaunchGraph run() && {
    // A wait covers what had been asked for when it began, and holds back what its thread asks for after it.
    std::multimap<uint64_t, size_t> beginning;
    for (size_t i = 0; i < reader_.steps_.size(); ++i) {
      if (const auto* wait = std::get_if<Waited>(&reader_.steps_[i])) beginning.emplace(wait->since, i);
    }
    std::map<size_t, Index> awaited;
    for (size_t i = 0; i < reader_.steps_.size(); ++i) {
      for (auto [each, end] = beginning.equal_range(i); each != end; ++each)
        awaited[each->second] = last_of(std::get<Waited>(reader_.steps_[each->second]));
      const auto& step = reader_.steps_[i];
      if (const auto* asked = std::get_if<Asked>(&step)) add_asked(*asked);
      if (const auto* wait = std::get_if<Waited>(&step)) add_wait(wait->thread, awaited.extract(i).mapped());
      if (const auto* destroyed = std::get_if<Destroyed>(&step)) objects_.erase(destroyed->object);
    }
    return std::move(graph_);
  }

 private:
  using Index = std::optional<uint32_t>;

  struct StreamState {
    Index last;
    // What its last node already follows, which the next need not name again.
    Index legacy_seen;
    Index host_seen;
  };
  struct ContextState {
    std::set<uint64_t> ahead_of_legacy;  // Blocking streams that have had work since the legacy stream had.
    std::set<uint64_t> since_join;       // Streams that have had work since `join`.
    Index join;                          // Follows all work before some wait for the context.
  };
  struct ThreadState {
    Index last_wait;
    Index last_awaited;
  };

  static void follow(Node& node, Index earlier) {
    if (earlier && std::ranges::count(node.after, *earlier) == 0) node.after.push_back(*earlier);
  }

  // The clocks of events are coarse, so a node is moved to behind those that it is known to follow.
  uint32_t add(Node node) {
    uint64_t ready = 0;
    for (const uint32_t earlier : node.after) ready = std::max(ready, graph_.nodes[earlier].end);
    const uint64_t duration = node.duration();
    node.start = std::max(node.start, ready);
    node.end = node.start + duration;
    node.queued = node.timed ? std::min(node.queued, node.start) : node.start;
    graph_.nodes.push_back(std::move(node));
    return graph_.nodes.size() - 1;
  }

  void give_times(Node& node, uint64_t work, uint64_t part) const {
    const auto found = reader_.times_.find({work, part});
    if (found == reader_.times_.end() || !takes_time(node.kind)) return;
    const Timed& timed = found->second;
    node.timed = true;
    std::tie(node.queued, node.start, node.end) = std::tie(timed.queued, timed.start, timed.end);
    std::tie(node.ctas, node.threads, node.variant) = std::tie(timed.ctas, timed.threads, timed.variant);
  }

  void follow_in_stream(Node& node, uint64_t thread) {
    const StreamFacts& facts = graph_.streams.at(node.stream);
    StreamState& stream = streams_[node.stream];
    ContextState& context = contexts_[facts.context];
    follow(node, stream.last);
    if (const Index wait = threads_[thread].last_wait; std::exchange(stream.host_seen, wait) != wait)
      follow(node, wait);
    if (facts.type == StreamType::legacy) {
      for (const uint64_t other : std::exchange(context.ahead_of_legacy, {}))
        follow(node, streams_[other].last);
    } else if (facts.type != StreamType::non_blocking) {
      const Index legacy = streams_[facts.context].last;
      if (std::exchange(stream.legacy_seen, legacy) != legacy) follow(node, legacy);
      context.ahead_of_legacy.insert(node.stream);
    }
    context.since_join.insert(node.stream);
  }

  // A wait follows the event's newest record, and a graph its previous launch.
  void add_asked(const Asked& asked) {
    Node node{.kind = asked.kind, .name = asked.name, .stream = asked.stream};
    follow_in_stream(node, asked.thread);
    if (asked.kind == Kind::wait || asked.kind == Kind::graph) follow(node, objects_[asked.object]);
    give_times(node, asked.work, 0);
    const uint32_t added =
        asked.kind == Kind::graph ? add_launch(asked, std::move(node)) : add(std::move(node));
    if (asked.kind == Kind::record || asked.kind == Kind::graph) objects_[asked.object] = added;
    streams_[asked.stream].last = added;
  }

  uint32_t add_launch(const Asked& asked, Node whole) {
    const Shape none;
    const Shape& shape = asked.shape ? reader_.shapes_[*asked.shape] : none;
    bool has_parts = asked.shape.has_value();
    for (size_t i = 0; i < shape.size(); ++i)
      has_parts &= !takes_time(shape[i].kind) || reader_.times_.contains({asked.work, i + 1});
    if (has_parts) return add_parts(asked, shape, std::move(whole.after));
    graph_.whole_graphs += whole.timed;
    for (const GraphNode& part : shape) {
      if (part.kind == Kind::wait) follow(whole, objects_[part.object]);
    }
    const uint32_t added = add(std::move(whole));
    for (const GraphNode& part : shape) {
      if (part.kind == Kind::record) objects_[part.object] = added;
    }
    return added;
  }

  // Returns a node that follows them all.
  uint32_t add_parts(const Asked& asked, const Shape& shape, std::vector<uint32_t> after) {
    const uint32_t entry = add({.name = "graph begins", .stream = asked.stream, .after = std::move(after)});
    std::set<uint32_t> last{entry};
    for (size_t i = 0; i < shape.size(); ++i) {
      const GraphNode& part = shape[i];
      Node node{.kind = part.kind, .name = part.name, .stream = asked.stream, .in_graph = true};
      for (const uint32_t earlier : part.after) node.after.push_back(entry + 1 + earlier);
      if (part.after.empty()) node.after.push_back(entry);
      for (const uint32_t earlier : node.after) last.erase(earlier);
      if (part.kind == Kind::wait) follow(node, objects_[part.object]);
      give_times(node, asked.work, i + 1);
      const uint32_t added = add(std::move(node));
      if (part.kind == Kind::record) objects_[part.object] = added;
      last.insert(added);
    }
    return add({.name = "graph ends", .stream = asked.stream, .after = {last.begin(), last.end()}});
  }

  Index last_of(const Waited& wait) {
    if (wait.what == Awaited::stream) return last_in_stream(wait.which);
    if (wait.what == Awaited::event) return objects_[wait.which];
    ContextState& context = contexts_[wait.which];
    if (context.since_join.empty()) return context.join;
    Node join{.name = "context is idle"};
    follow(join, context.join);
    for (const uint64_t stream : std::exchange(context.since_join, {})) follow(join, streams_[stream].last);
    return context.join = add(std::move(join));
  }

  // A wait for the legacy stream covers the blocking streams too.
  Index last_in_stream(uint64_t stream) {
    const auto context = contexts_.find(stream);
    if (context == contexts_.end() || context->second.ahead_of_legacy.empty()) return streams_[stream].last;
    Node join{.name = "blocking streams are idle"};
    follow(join, streams_[stream].last);
    for (const uint64_t other : context->second.ahead_of_legacy) follow(join, streams_[other].last);
    return add(std::move(join));
  }

  void add_wait(uint64_t number, Index awaited) {
    ThreadState& thread = threads_[number];
    if (!awaited || std::exchange(thread.last_awaited, awaited) == awaited) return;
    Node wait{.name = "host waits"};
    follow(wait, thread.last_wait);
    follow(wait, awaited);
    thread.last_wait = add(std::move(wait));
  }

  const GraphReader& reader_;
  LaunchGraph graph_;
  std::map<uint64_t, StreamState> streams_;
  std::map<uint64_t, ContextState> contexts_;
  std::map<uint64_t, ThreadState> threads_;
  std::map<uint64_t, Index> objects_;  // The newest record of each event, and launch of each graph.
};

bool GraphReader::read(std::string_view word, Fields& fields) {
  if (word == "asked") {
    read_asked(fields);
  } else if (word == "timed") {
    read_timed(fields);
  } else if (word == "waited") {
    read_waited(fields);
  } else if (word == "destroyed") {
    const uint64_t object = fields.number();
    shape_of_.erase(object);
    steps_.emplace_back(Destroyed{object});
  } else if (word == "graph") {
    shape_of_[fields.number()] = shapes_.size();
    shapes_.emplace_back();
  } else if (word == "node") {
    read_node(fields);
  } else if (word == "stream") {
    const uint64_t stream = fields.number();
    header_.streams[stream] = {fields.number(), fields.one_of<StreamType>(kStreamWords), fields.text()};
  } else if (word == "process") {
    header_.pid = fields.number();
    header_.program = fields.text();
  } else {
    return false;
  }
  return true;
}

void GraphReader::read_asked(Fields& fields) {
  Asked asked{fields.number(), fields.number(), fields.number(), fields.one_of<Kind>(kKindWords),
              fields.number(), fields.text()};
  if (!header_.streams.contains(asked.stream)) fields.refuse();
  if (const auto known = shape_of_.find(asked.object); known != shape_of_.end()) asked.shape = known->second;
  steps_.emplace_back(std::move(asked));
}

void GraphReader::read_waited(Fields& fields) {
  const Waited wait{fields.number(), fields.number(), fields.one_of<Awaited>(kAwaitedWords), fields.number()};
  if (wait.since > steps_.size()) fields.refuse();
  steps_.emplace_back(wait);
}

void GraphReader::read_node(Fields& fields) {
  if (shapes_.empty()) fields.refuse();
  GraphNode node{fields.one_of<Kind>(kKindWords), fields.number(), fields.text()};
  while (!fields.at_end()) {
    const uint64_t earlier = fields.number();
    if (earlier >= shapes_.back().size()) fields.refuse();
    node.after.push_back(earlier);
  }
  shapes_.back().push_back(std::move(node));
}

// A launch that `hkc status` has stopped runs in several parts, whose times add up.
void GraphReader::read_timed(Fields& fields) {
  const std::pair<uint64_t, uint64_t> key{fields.number(), fields.number()};
  Timed timed{fields.number(), fields.number(), fields.number(),
              fields.number(), fields.number(), fields.text()};
  if (timed.end < timed.start) fields.refuse();
  Timed& known = times_[key];
  timed.start -= std::min(timed.start, known.end - known.start);
  known = std::move(timed);
}

LaunchGraph GraphReader::build() const { return Builder(*this).run(); }

}  // namespace hkc::audit
