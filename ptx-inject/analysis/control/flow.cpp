#include "ptx-inject/analysis/control/flow.h"

#include <algorithm>
#include <ranges>

namespace hkc::ptx {
namespace {

// Appends, in post-order, what `root` leads to that is not yet seen.
void search(BlockId root, const Edges& edges, std::vector<bool>& seen, std::vector<BlockId>& post_order) {
  std::vector<std::pair<BlockId, size_t>> path{{root, 0}};
  seen[root] = true;
  while (!path.empty()) {
    auto& [block, done] = path.back();
    if (done == edges[block].size()) {
      post_order.push_back(block);
      path.pop_back();
    } else if (const BlockId next = edges[block][done++]; !seen[next]) {
      seen[next] = true;
      path.emplace_back(next, 0);
    }
  }
}

std::vector<uint32_t> ranks_in(const std::vector<BlockId>& order, size_t blocks) {
  std::vector<uint32_t> rank(blocks);
  for (uint32_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
  return rank;
}

// Cooper, Harvey and Kennedy's iteration. `order` is a reverse post-order, which starts at the root.
std::vector<BlockId> nearest_dominators(const std::vector<BlockId>& order, const Edges& sources) {
  const std::vector<uint32_t> rank = ranks_in(order, sources.size());
  std::vector<BlockId> dominator(sources.size(), kNoBlock);
  dominator[order[0]] = order[0];
  const auto meet = [&](BlockId a, BlockId b) {
    while (a != b) {
      BlockId& later = rank[a] > rank[b] ? a : b;
      later = dominator[later];
    }
    return a;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const BlockId block : order | std::views::drop(1)) {
      BlockId best = kNoBlock;
      // Latest first: a long chain of early exits then costs one step for each.
      for (const BlockId source : sources[block] | std::views::reverse)
        if (dominator[source] != kNoBlock) best = best == kNoBlock ? source : meet(best, source);
      changed |= best != dominator[block];
      dominator[block] = best;
    }
  }
  return dominator;
}

}  // namespace

Flow::Flow(const Routine& routine)
    : successors(routine.blocks.size()),
      predecessors(routine.blocks.size()),
      loop_of(routine.blocks.size(), kNoLoop) {
  for (BlockId block = 0; block < successors.size(); ++block) {
    std::vector<BlockId>& targets = successors[block];
    for_each_edge(routine.blocks[block], [&](BlockId target) { targets.push_back(target); });
    std::ranges::sort(targets, std::greater());
    targets.erase(std::unique(targets.begin(), targets.end()), targets.end());
  }
  std::vector<bool> seen(successors.size());
  search(routine.entry, successors, seen, order);
  std::ranges::reverse(order);
  rank_ = ranks_in(order, successors.size());
  for (const BlockId block : order)
    for (const BlockId target : successors[block]) predecessors[target].push_back(block);
  dominator = nearest_dominators(order, predecessors);
  number_dominator_tree();
  for (const BlockId block : order | std::views::reverse) find_loop(block);
  list_loop_blocks();
}

void Flow::number_dominator_tree() {
  size_.assign(dominator.size(), 1);
  first_.assign(dominator.size(), 0);
  for (size_t i = order.size() - 1; i > 0; --i) size_[dominator[order[i]]] += size_[order[i]];
  std::vector<uint32_t> used(dominator.size(), 1);
  for (const BlockId block : order | std::views::drop(1)) {
    const BlockId parent = dominator[block];
    first_[block] = first_[parent] + used[parent];
    used[parent] += size_[block];
  }
}

void Flow::find_loop(BlockId header) {
  Loop loop{.header = header};
  for (const BlockId source : predecessors[header]) {
    if (dominates(header, source)) {
      loop.latches.push_back(source);
    } else if (rank_[source] >= rank_[header]) {
      reducible = false;
    }
  }
  if (loop.latches.empty()) return;
  const auto id = static_cast<LoopId>(loops.size());
  std::vector<BlockId> work = loop.latches;
  loops.push_back(std::move(loop));
  loop_of[header] = id;
  while (!work.empty()) {
    BlockId block = work.back();
    work.pop_back();
    LoopId inner = loop_of[block];
    if (inner == kNoLoop) {
      loop_of[block] = id;
    } else {
      while (loops[inner].parent != kNoLoop) inner = loops[inner].parent;
      if (inner == id) continue;
      loops[inner].parent = id;
      loops[id].children.push_back(inner);
      block = loops[inner].header;
    }
    work.insert(work.end(), predecessors[block].begin(), predecessors[block].end());
  }
}

void Flow::list_loop_blocks() {
  for (const BlockId block : order) {
    for (LoopId loop = loop_of[block]; loop != kNoLoop; loop = loops[loop].parent) {
      loops[loop].blocks.push_back(block);
      if (std::ranges::any_of(successors[block], [&](BlockId target) { return !contains(loop, target); }))
        loops[loop].exits.push_back(block);
    }
  }
}

bool Flow::dominates(BlockId a, BlockId b) const { return first_[b] - first_[a] < size_[a]; }

bool Flow::contains(LoopId loop, BlockId block) const {
  LoopId inner = loop_of[block];
  while (inner < loop) inner = loops[inner].parent;
  return inner == loop;
}

bool Flow::once_a_trip(LoopId loop, BlockId block) const {
  return loop_of[block] == loop &&
         std::ranges::all_of(loops[loop].latches, [&](BlockId latch) { return dominates(block, latch); });
}

Edges Flow::edges_into(const std::vector<bool>& marked) const {
  Edges edges(marked.size());
  for (const BlockId block : order)
    for (const BlockId target : successors[block])
      if (marked[target]) edges[block].push_back(target);
  return edges;
}

std::vector<BlockId> Flow::post_dominators(const Edges& edges) const {
  const auto exit = static_cast<BlockId>(edges.size());
  Edges forward = edges;
  Edges backward(exit + 1);
  forward.emplace_back();
  for (const BlockId block : order)
    for (const BlockId target : edges[block]) backward[target].push_back(block);

  std::vector<bool> seen(exit + 1);
  std::vector<BlockId> sequence;
  const auto leave_at = [&](BlockId block) {
    if (seen[block]) return;
    forward[block].push_back(exit);
    search(block, backward, seen, sequence);
  };
  for (const BlockId block : order)
    if (edges[block].empty()) leave_at(block);
  for (const Loop& loop : loops)
    if (loop.parent == kNoLoop) leave_at(loop.header);
  for (const BlockId block : order) leave_at(block);
  sequence.push_back(exit);
  std::ranges::reverse(sequence);

  std::vector<BlockId> nearest = nearest_dominators(sequence, forward);
  nearest.pop_back();
  std::ranges::replace(nearest, exit, kNoBlock);
  return nearest;
}

}  // namespace hkc::ptx
