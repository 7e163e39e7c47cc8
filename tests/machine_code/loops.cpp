#include "tests/machine_code/loops.h"

#include <algorithm>
#include <map>
#include <string>

#include "ptx-inject/analysis/control/flow.h"

namespace hkc::test {
namespace {

using ptx::BlockId;
using ptx::kNoLoop;
using ptx::LoopId;

// How often each PTX statement, by mark, gave rise to each opcode.
using Origins = std::map<std::pair<unsigned, std::string>, unsigned>;

// What lanes that have parted may run before they wait for each other.
struct Apart {
  size_t statements = 0;
  bool repeats = false;    // The header of the loop where they parted.
  bool meets_cta = false;  // They may come to a barrier, so a legal kernel does not part there.
};

struct MachineLoop {
  size_t start = 0;
  unsigned instructions = 0;
  Origins own;
  Origins all;  // With inner loops.
  bool is_innermost = false;
  bool is_joined = false;  // A convergence barrier is set for it, within the loop around it.
  Apart after_exit;
  // Its own branches that stay in it, by the mark of their comparison: whether they are joined in the trip.
  std::map<unsigned, bool> forks;
};

bool is_conditional(const MachineInstruction& jump) {
  return jump.text.starts_with('@') || (jump.opcode == "BRA" && jump.has(", "));
}

// A graph with one block for each instruction, and one more that leads to each function.
ptx::Routine graph_of(const MachineCode& code, bool has_polls) {
  ptx::Routine graph;
  graph.blocks.resize(code.size() + 1);
  graph.entry = code.size();
  bool is_past_gate = false;
  for (BlockId i = 0; i < code.size(); ++i) {
    const MachineInstruction& instruction = code[i];
    const std::string& opcode = instruction.opcode;
    if (instruction.starts_function) graph.blocks.back().table.push_back(i);
    // The gate is the first to read the clock. Any later read that has no mark is a poll's.
    if (has_polls && instruction.mark == 0 && instruction.has("SR_CLOCKLO") &&
        std::exchange(is_past_gate, true))
      continue;
    // Only a CTA that takes a slot comes to a fence with no mark. Behind that lie the cold copies of loops.
    if (has_polls && instruction.mark == 0 && opcode == "MEMBAR") continue;
    std::vector<BlockId>& next = graph.blocks[i].table;
    // ptxas also writes a long conditional jump as a call to a label.
    const bool jumps =
        opcode == "BRA" || opcode.starts_with("BRX") || (opcode == "CALL" && !instruction.targets.empty());
    if (jumps && !instruction.has("BRA.DIV"))
      next.assign(instruction.targets.begin(), instruction.targets.end());
    const bool leaves = jumps || opcode == "EXIT" || opcode == "RET" || instruction.has("BPT.TRAP");
    const bool goes_on = (!leaves || is_conditional(instruction)) && !instruction.has("BRA.CONV");
    if (goes_on && i + 1 < code.size() && !code[i + 1].starts_function) next.push_back(i + 1);
  }
  return graph;
}

// The mark of the last instruction before `branch` that names its predicate; 0 if there is none.
unsigned comparison_of(const MachineCode& code, size_t branch) {
  const std::string& text = code[branch].text;
  if (!text.starts_with('@')) return 0;
  const size_t start = text.find_first_not_of("@!");
  const std::string result = " " + text.substr(start, text.find(' ') - start) + ",";
  while (branch-- > 0) {
    const size_t at = code[branch].text.find(result);
    if (at != std::string::npos && at < code[branch].text.find(',')) return code[branch].mark;
  }
  return 0;
}

class LoopFinder {
 public:
  LoopFinder(const MachineCode& code, bool has_polls) : code_(code), flow_(graph_of(code, has_polls)) {
    for (const BlockId i : flow_.order)
      if (i != code.size() && code[i].opcode == "BSSY" && !code[i].targets.empty())
        regions_.push_back(region_at(i));
  }

  std::vector<MachineLoop> loops() const {
    std::vector<MachineLoop> loops;
    loops.reserve(flow_.loops.size());
    for (LoopId id = 0; id < flow_.loops.size(); ++id) loops.push_back(describe(id));
    return loops;
  }

 private:
  // What lies between a BSSY and the BSYNC at which the lanes that passed it wait for each other.
  struct Region {
    BlockId start = 0;
    BlockId join = 0;
    std::vector<bool> inside;
  };

  // A BSSY names the instruction after its BSYNC.
  Region region_at(BlockId start) const {
    Region region{start, static_cast<BlockId>(code_[start].targets[0] - 1),
                  std::vector<bool>(flow_.successors.size())};
    region.inside[start] = true;
    ptx::spread(region.inside, flow_.successors, [&](BlockId i) { return i != region.join; });
    return region;
  }

  // Follows lanes from `starts` to a join of the whole warp, or to the end of a region that `holds` them.
  template <class Holds>
  Apart follow(const std::vector<BlockId>& starts, BlockId header, Holds&& holds) const {
    std::set<BlockId> joins;
    for (const Region& region : regions_)
      if (holds(region)) joins.insert(region.join);
    const auto runs_apart = [&](BlockId i) {
      return !joins.contains(i) && code_[i].opcode != "WARPSYNC" && code_[i].opcode != "BAR";
    };
    std::vector<bool> apart(flow_.successors.size());
    for (const BlockId i : starts) apart[i] = runs_apart(i);
    ptx::spread(apart, flow_.successors, runs_apart);
    std::set<unsigned> marks;
    const auto is_barrier = [&](BlockId i) { return code_[i].has("BAR.SYNC"); };
    bool meets_cta = std::ranges::any_of(starts, is_barrier);
    for (BlockId i = 0; i < code_.size(); ++i) {
      if (!apart[i]) continue;
      marks.insert(code_[i].mark);
      meets_cta |= std::ranges::any_of(flow_.successors[i], is_barrier);
    }
    return {marks.size(), apart[header], meets_cta};
  }

  void add_fork(LoopId id, BlockId branch, MachineLoop& loop) const {
    const auto stays = [&](BlockId i) { return flow_.contains(id, i); };
    if (std::ranges::count_if(flow_.successors[branch], stays) < 2) return;
    const auto holds = [&](const Region& region) { return region.inside[branch] && stays(region.start); };
    const Apart apart = follow(flow_.successors[branch], flow_.loops[id].header, holds);
    if (apart.meets_cta) return;
    loop.forks.try_emplace(comparison_of(code_, branch), true).first->second &= !apart.repeats;
  }

  MachineLoop describe(LoopId id) const {
    const ptx::Loop& shape = flow_.loops[id];
    MachineLoop loop{.start = shape.header, .is_innermost = shape.children.empty()};
    std::vector<BlockId> outside;
    for (const BlockId i : shape.blocks) {
      const MachineInstruction& instruction = code_[i];
      // UIADD3 is an IADD3 on uniform registers.
      const Origins::key_type origin{instruction.mark,
                                     instruction.opcode.substr(instruction.opcode.starts_with('U'))};
      const bool has_origin = instruction.mark != 0 && !instruction.has("MOV");  // Moves come and go.
      if (has_origin) ++loop.all[origin];
      for (const BlockId next : flow_.successors[i])
        if (!flow_.contains(id, next)) outside.push_back(next);
      if (flow_.loop_of[i] != id) continue;
      ++loop.instructions;
      if (has_origin) ++loop.own[origin];
      add_fork(id, i, loop);
    }
    loop.forks.erase(0);
    const auto holds = [&](const Region& region) {
      return region.inside[shape.header] && !flow_.contains(id, region.start);
    };
    loop.after_exit = follow(outside, shape.header, holds);
    loop.is_joined = std::ranges::any_of(regions_, [&](const Region& region) {
      return holds(region) && flow_.loop_of[region.start] == shape.parent;
    });
    return loop;
  }

  const MachineCode& code_;
  const ptx::Flow flow_;
  std::vector<Region> regions_;
};

// The share of their origins that two loops have in common.
double overlap(const Origins& a, const Origins& b) {
  const auto both = static_cast<double>(
      std::ranges::count_if(a, [&](const auto& entry) { return b.contains(entry.first); }));
  return both == 0 ? 0 : both / (static_cast<double>(a.size() + b.size()) - both);
}

double likeness(const MachineLoop& a, const MachineLoop& b) {
  return (overlap(a.own, b.own) + overlap(a.all, b.all)) / 2;
}

// ptxas turns one loop into an unrolled one and others for what is left over. This finds the unrolled one.
const MachineLoop* counterpart(const MachineLoop& loop, const std::vector<MachineLoop>& candidates) {
  constexpr double kNearlyAsLike = 0.6;
  double best = 0;
  for (const MachineLoop& candidate : candidates) best = std::max(best, likeness(loop, candidate));
  const MachineLoop* found = nullptr;
  for (const MachineLoop& candidate : candidates) {
    const double like = likeness(loop, candidate);
    if (like == 0 || like < kNearlyAsLike * best) continue;
    if (like < best && candidate.is_innermost != loop.is_innermost) continue;
    if (!found || candidate.instructions > found->instructions) found = &candidate;
  }
  return found;
}

// How many trips of `before` one trip of `after` makes: a median over the statements in both. Unrolling folds
// some statements into one instruction, so each counts by how often it is repeated.
double trips_in(const MachineLoop& after, const MachineLoop& before) {
  std::vector<double> ratios;
  for (const auto& [origin, count] : before.own) {
    const auto found = after.own.find(origin);
    if (found == after.own.end()) continue;
    ratios.insert(ratios.end(), std::max(count, found->second), static_cast<double>(found->second) / count);
  }
  if (ratios.empty()) return 1;
  std::ranges::sort(ratios);
  return ratios[(ratios.size() - 1) / 2];
}

bool is_mostly(const MachineLoop& loop, const std::set<unsigned>& marks) {
  const auto is_marked = [&](const auto& entry) { return marks.contains(entry.first.first); };
  return 2 * static_cast<size_t>(std::ranges::count_if(loop.own, is_marked)) > loop.own.size();
}

bool loses_reconvergence(const MachineLoop& before, const MachineLoop& after, const LoopKinds& kinds) {
  constexpr size_t kFewStatements = 16;
  const bool stays_apart = (after.after_exit.repeats && !before.after_exit.repeats) ||
                           after.after_exit.statements > before.after_exit.statements + kFewStatements;
  if (before.is_joined && stays_apart && !is_mostly(before, kinds.uniform)) return true;
  return std::ranges::any_of(before.forks, [&](const auto& entry) {
    const auto& [comparison, was_joined] = entry;
    const auto found = after.forks.find(comparison);
    return was_joined && found != after.forks.end() && !found->second &&
           !kinds.uniform_results.contains(comparison);
  });
}

}  // namespace

std::vector<LoopChange> compare_loops(const MachineCode& original, const MachineCode& variant,
                                      const LoopKinds& kinds) {
  const std::vector<MachineLoop> before = LoopFinder(original, false).loops();
  const std::vector<MachineLoop> after = LoopFinder(variant, true).loops();
  std::vector<LoopChange> changes;
  for (const MachineLoop& loop : before) {
    if (counterpart(loop, before) != &loop) continue;
    LoopChange& change =
        changes.emplace_back(LoopChange{.start = loop.start,
                                        .is_hot = loop.is_innermost && !is_mostly(loop, kinds.brief),
                                        .instructions = loop.instructions});
    const MachineLoop* same = counterpart(loop, after);
    if (!same) continue;
    change.start_after = same->start;
    change.instructions_after = same->instructions / trips_in(*same, loop);
    change.lost_reconvergence = loses_reconvergence(loop, *same, kinds);
  }
  return changes;
}

}  // namespace hkc::test
