#include "ptx-inject/analysis/threads/sync_graph.h"

#include <algorithm>
#include <map>

namespace hkc::ptx {

bool BlockPair::add(BlockId block) {
  if (block == kNoBlock || block == first || second != kNoBlock) return false;
  (first == kNoBlock ? first : second) = block;
  return true;
}

// Each block has a node for going on from it and one for looking back from it. The blocks between a divergent
// branch and the join of its ways have two more, which stop at that join.
class SyncGraph::GraphBuilder {
 public:
  GraphBuilder(SyncGraph& graph, const Flow& flow)
      : graph_(graph), flow_(flow), blocks_(flow.successors.size()), local_(blocks_), stamp_(blocks_) {}

  void build(const Uniformity& uniformity) {
    graph_.nodes_.resize(graph_.loops_);
    for (const Node::Kind kind : {Node::Kind::ahead, Node::Kind::behind})
      for (BlockId block = 0; block < blocks_; ++block) graph_.nodes_.push_back({kind, block});
    graph_.forward_.resize(graph_.nodes_.size());

    const std::vector<BlockId> join = flow_.post_dominators(flow_.successors);
    std::map<BlockId, std::vector<Divergence>> divergences;
    for (const BlockId block : flow_.order) {
      const std::vector<BlockId>& targets = flow_.successors[block];
      for (const BlockId target : targets) {
        link(ahead(block), ahead(target));
        link(behind(target), behind(block));
        if (!uniformity.may_part(block)) continue;
        for (const BlockId other : targets)
          if (other != target) divergences[join[block]].push_back({target, other});
      }
    }
    for (const auto& [until, those] : divergences) {
      if (until != kNoBlock) add_ways_to_join(those, until);
      add_open_divergences(those, until);
    }
    for (LoopId loop = 0; loop < graph_.loops_; ++loop) {
      link(loop, ahead(flow_.loops[loop].header));
      look_back(loop, behind(flow_.loops[loop].header));
    }
    if (uniformity.splits_barriers())
      add_anywhere(uniformity.has_only_aligned_barriers() ? kBarrier : Traits{0});
    graph_.backward_.resize(graph_.nodes_.size());
    for (NodeId node = 0; node < graph_.nodes_.size(); ++node)
      for (const NodeId target : graph_.forward_[node]) graph_.backward_[target].push_back(node);
  }

 private:
  NodeId ahead(BlockId block) const { return graph_.loops_ + block; }
  NodeId behind(BlockId block) const { return graph_.loops_ + blocks_ + block; }
  void link(NodeId from, NodeId to) { graph_.forward_[from].push_back(to); }

  // Threads that are out of step may be at any block that has the `needed` waits. Aligned barriers keep at
  // least the lanes of a warp in step.
  void add_anywhere(Traits needed) {
    const NodeId anywhere = graph_.nodes_.size();
    graph_.nodes_.emplace_back();
    graph_.forward_.emplace_back();
    for (LoopId loop = 0; loop < graph_.loops_; ++loop) link(loop, anywhere);
    for (const BlockId block : flow_.order)
      if ((graph_.syncs_[block] & needed) == needed) link(anywhere, ahead(block));
  }

  // A thread stops before its loop's header, so a barrier there hides nothing that lies behind.
  void look_back(LoopId loop, NodeId header) {
    for (const NodeId target : graph_.forward_[header]) link(loop, target);
  }

  // Gives a node of its own to each block that `start` of the `divergences` leads to before `until`.
  std::vector<BlockId> add_region(const std::vector<Divergence>& divergences, BlockId Divergence::* start,
                                  BlockId until, Node::Kind kind) {
    ++region_;
    std::vector<BlockId> blocks;
    const auto add = [&](BlockId block) {
      if (block == until || std::exchange(stamp_[block], region_) == region_) return;
      blocks.push_back(block);
      local_[block] = graph_.nodes_.size();
      graph_.nodes_.push_back({kind, block});
    };
    for (const Divergence& divergence : divergences) add(divergence.*start);
    for (size_t i = 0; i < blocks.size(); ++i) std::ranges::for_each(flow_.successors[blocks[i]], add);
    graph_.forward_.resize(graph_.nodes_.size());
    return blocks;
  }

  // Once the stopped thread has passed the join, all that counts is what the others meet before they do.
  void add_ways_to_join(const std::vector<Divergence>& divergences, BlockId until) {
    for (const BlockId block : add_region(divergences, &Divergence::other, until, Node::Kind::ahead))
      for (const BlockId target : flow_.successors[block])
        if (target != until) link(local_[block], local_[target]);
    for (const auto& [taken, other] : divergences)
      if (other != until) link(behind(taken), local_[other]);
  }

  // Until it has, they may be anywhere on their way.
  void add_open_divergences(const std::vector<Divergence>& divergences, BlockId until) {
    const std::vector<BlockId> blocks =
        add_region(divergences, &Divergence::taken, until, Node::Kind::behind);
    for (const BlockId block : blocks)
      for (const BlockId target : flow_.successors[block])
        if (target != until) link(local_[target], local_[block]);
    for (const auto& [taken, other] : divergences)
      if (taken != until) link(local_[taken], ahead(other));
    for (const BlockId block : blocks) {
      const LoopId loop = flow_.loop_of[block];
      if (loop != kNoLoop && flow_.loops[loop].header == block) look_back(loop, local_[block]);
    }
  }

  SyncGraph& graph_;
  const Flow& flow_;
  size_t blocks_;
  std::vector<NodeId> local_;    // By block, in the last region that took it in.
  std::vector<uint32_t> stamp_;  // That region's number.
  uint32_t region_ = 0;
};

SyncGraph::SyncGraph(const Registers& registers, const Uniformity& uniformity)
    : loops_(registers.flow.loops.size()), syncs_(registers.flow.successors.size()) {
  if (!(registers.routine.traits & kAnySync)) return;
  for (const BlockId block : registers.flow.order)
    for (const Instruction& instruction : registers.routine.blocks[block].code)
      syncs_[block] |= instruction.traits & kAnySync;
  GraphBuilder(*this, registers.flow).build(uniformity);
}

bool SyncGraph::is_dead_end(NodeId node, const SyncTraits& syncs, Traits ends) const {
  const auto [kind, block] = nodes_[node];
  return kind != Node::Kind::loop && (syncs[block] & (kind == Node::Kind::ahead ? ends : kBarrier));
}

std::vector<BlockPair> SyncGraph::find(const SyncTraits& syncs, Traits ends,
                                       const std::function<bool(BlockId)>& wanted) const {
  std::vector<BlockPair> seen(nodes_.size());
  std::vector<NodeId> work;
  for (NodeId node = 0; node < nodes_.size(); ++node)
    if (nodes_[node].kind == Node::Kind::ahead && wanted(nodes_[node].block) &&
        seen[node].add(nodes_[node].block))
      work.push_back(node);
  while (!work.empty()) {
    const NodeId node = work.back();
    work.pop_back();
    for (const NodeId source : backward_[node]) {
      if (is_dead_end(source, syncs, ends)) continue;
      const bool gains_first = seen[source].add(seen[node].first);
      if (seen[source].add(seen[node].second) || gains_first) work.push_back(source);
    }
  }
  seen.resize(loops_);
  return seen;
}

std::vector<BlockPair> SyncGraph::find_ends(const SyncTraits& syncs, Traits ends) const {
  return find(syncs, ends, [&](BlockId block) { return (syncs[block] & ends) != 0; });
}

std::vector<BlockId> SyncGraph::ends_of(const std::vector<LoopId>& loops, Traits ends) const {
  std::vector<BlockId> found;
  if (nodes_.empty()) return found;
  std::vector<bool> reached(nodes_.size());
  for (const LoopId loop : loops) reached[loop] = true;
  spread(reached, forward_, [&](NodeId node) {
    const bool ends_here = is_dead_end(node, syncs_, ends);
    if (ends_here && nodes_[node].kind == Node::Kind::ahead) found.push_back(nodes_[node].block);
    return !ends_here;
  });
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

}  // namespace hkc::ptx
