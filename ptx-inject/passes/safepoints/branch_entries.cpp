#include "ptx-inject/passes/safepoints/branch_entries.h"

#include <algorithm>
#include <set>

#include "ptx-inject/analysis/values/products.h"
#include "ptx-inject/passes/abi_access.h"

namespace hkc::ptx {
namespace {

// The segments in nests where whole warps stop. A nest with a gathering is left out, as its parked threads
// are sent on by tests of their own, which can't share an entry with the others.
std::set<Segment> find_segments(const std::vector<Site>& sites) {
  std::set<BlockId> nests;
  for (const Site& site : sites)
    if (!site.outer_headers.empty() && site.group >= Group::warp) nests.insert(site.outer_headers[0]);
  for (const Site& site : sites)
    if (!site.outer_headers.empty() && (site.gathers || site.parks)) nests.erase(site.outer_headers[0]);
  std::set<Segment> segments;
  for (const Site& site : sites)
    for (size_t depth = 0; depth < site.outer_headers.size() && nests.contains(site.outer_headers[0]);
         ++depth)
      segments.insert(segment_of(site, depth));
  return segments;
}

// The edges of threads that may yet come to a site, but for those that repeat a whole nest.
Edges onward_edges(const Flow& flow, const std::vector<Site>& sites) {
  std::vector<bool> leads_to_site(flow.successors.size());
  for (const Site& site : sites) leads_to_site[site.resume_at] = true;
  spread(leads_to_site, flow.predecessors, [](BlockId) { return true; });
  Edges onward = flow.edges_into(leads_to_site);
  for (const Loop& loop : flow.loops)
    if (loop.parent == kNoLoop)
      for (const BlockId latch : loop.latches) std::erase(onward[latch], loop.header);
  return onward;
}

class EntryAdder {
 public:
  EntryAdder(Routine& kernel, const std::vector<Site>& sites)
      : kernel_(kernel),
        flow_(kernel),
        onward_(onward_edges(flow_, sites)),
        join_(flow_.post_dominators(onward_)),
        forks_by_join_(join_.size()) {
    for (const BlockId block : flow_.order)
      if (is_fork(block)) forks_by_join_[join_[block]].push_back(block);
  }

  std::map<Segment, BranchEntry> add(const std::set<Segment>& segments) {
    std::map<Segment, BlockId> targets;
    std::vector<bool> wanted(join_.size());
    for (const Segment& segment : segments) {
      const BlockId target = find_target(segment);
      if (target == kNoBlock) continue;
      targets[segment] = target;
      wanted[segment.first] = true;
      for (const BlockId next : flow_.successors[flow_.dominator[target]]) wanted[next] = true;
    }
    if (targets.empty()) return {};

    const Registers registers(kernel_, flow_);
    const Products products(registers, wanted);
    const LiveSets live = find_live(registers, wanted, [](RegisterId, Position) { return true; });
    // What a resumed thread brings would merge with a product, which ptxas could then no longer fuse.
    std::erase_if(targets, [&](const auto& entry) {
      return std::ranges::any_of(flow_.successors[flow_.dominator[entry.second]],
                                 [&](BlockId next) { return products.cross(next); });
    });
    std::map<BlockId, std::set<RegisterId>> unwritten;
    for (const auto& [segment, target] : targets) unwritten[target] = find_unwritten(registers, live, target);

    std::map<BlockId, BranchEntry> by_target;
    for (const auto& [target, cleared] : unwritten) by_target[target] = add_entry(target, cleared);
    std::map<Segment, BranchEntry> entries;
    for (const auto& [segment, target] : targets) entries[segment] = by_target.at(target);
    return entries;
  }

 private:
  bool is_fork(BlockId block) const {
    const LoopId loop = flow_.loop_of[block];
    const auto stays = [&](BlockId next) { return flow_.contains(loop, next); };
    return loop != kNoLoop && kernel_.blocks[block].condition && onward_[block].size() == 2 &&
           join_[block] != kNoBlock && std::ranges::all_of(onward_[block], stays);
  }

  // Where the outermost branch of `segment` leads that shares its join with one that is not on the segment.
  BlockId find_target(const Segment& segment) const {
    const auto [header, end] = segment;
    BlockId found = kNoBlock;
    const LoopId loop = flow_.loop_of[header];
    if (loop == kNoLoop || flow_.loops[loop].header != header || !flow_.dominates(header, end)) return found;
    for (BlockId target = end; target != header; target = flow_.dominator[target]) {
      const BlockId fork = flow_.dominator[target];
      if (!is_fork(fork) || flow_.loop_of[fork] != loop || flow_.dominates(join_[fork], segment.second) ||
          std::ranges::count(onward_[fork], target) == 0)
        continue;
      const auto is_aside = [&](BlockId other) { return !flow_.dominates(other, segment.second); };
      if (std::ranges::any_of(forks_by_join_[join_[fork]], is_aside)) found = target;
    }
    return found;
  }

  // What a trip first writes before the branch to `target`. Left undefined on the way in, each would take a
  // register throughout the loop. What is also written outside the nest may be of use to a resumed thread.
  std::set<RegisterId> find_unwritten(const Registers& registers, const LiveSets& live,
                                      BlockId target) const {
    const BlockId fork = flow_.dominator[target];
    const std::vector<RegisterId>& carried = live[flow_.loops[flow_.loop_of[fork]].header];
    LoopId nest = flow_.loop_of[fork];
    while (flow_.loops[nest].parent != kNoLoop) nest = flow_.loops[nest].parent;
    const auto is_in_nest = [&](Position write) { return flow_.contains(nest, write.block); };
    std::set<RegisterId> found;
    for (const BlockId next : flow_.successors[fork])
      for (const RegisterId reg : live[next])
        if (!std::ranges::binary_search(carried, reg) &&
            std::ranges::all_of(registers.writes(reg), is_in_nest))
          found.insert(reg);
    return found;
  }

  // Gives the branch of `fork` a block and a predicate of its own.
  BlockId split_off_branch(BlockId fork) {
    if (branches_.contains(fork)) return branches_.at(fork);
    const BlockId branch = kernel_.add_block(kernel_.blocks[fork].place, kernel_.blocks[fork].next);
    Block& block = kernel_.blocks[fork];
    const Guard condition = std::exchange(block.condition, {});
    const Operand copy = Builder(kernel_, fork).make("mov.pred", {Operand::of_register(condition.reg)});
    Builder(kernel_, branch).branch({copy.reg, condition.negated}, std::exchange(block.taken, kNoBlock));
    block.next = branch;
    return branches_[fork] = branch;
  }

  BranchEntry add_entry(BlockId target, const std::set<RegisterId>& cleared) {
    const BlockId branch = split_off_branch(flow_.dominator[target]);
    const Guard condition = kernel_.blocks[branch].condition;
    const bool must_hold = (kernel_.blocks[branch].taken == target) != condition.negated;
    const BranchEntry entry{kernel_.add_block(kColdPlace, branch),
                            kernel_.add_block(kernel_.blocks[target].place - 1, target)};
    kernel_.blocks[branch].retarget(target, entry.start);
    Builder code(kernel_, entry.way_in);
    for (const RegisterId reg : cleared) code.clear(reg);
    // ptxas must not see the predicate's value, or it would go past the branch again.
    code.emit(must_hold ? "setp.eq.u32" : "setp.ne.u32",
              {Operand::of_register(condition.reg), hidden_zero(code), 0});
    return entry;
  }

  Routine& kernel_;
  const Flow flow_;
  const Edges onward_;
  const std::vector<BlockId> join_;  // The nearest post-dominator.
  Edges forks_by_join_;
  std::map<BlockId, BlockId> branches_;  // By the fork that each was split off.
};

}  // namespace

Segment segment_of(const Site& site, size_t depth) {
  return {site.outer_headers[depth],
          depth + 1 < site.outer_headers.size() ? site.outer_headers[depth + 1] : site.resume_at};
}

std::map<Segment, BranchEntry> add_branch_entries(Routine& kernel, const std::vector<Site>& sites) {
  const std::set<Segment> segments = find_segments(sites);
  if (segments.empty()) return {};
  return EntryAdder(kernel, sites).add(segments);
}

}  // namespace hkc::ptx
