#include "tests/machine_code/loops.h"

#include <algorithm>
#include <map>
#include <string>

#include "ptx-inject/analysis/flow.h"

namespace hkc::test {
namespace {

using ptx::BlockId;
using ptx::kNoLoop;
using ptx::LoopId;

// How often each PTX statement, by mark, gave rise to each opcode.
using Origins = std::map<std::pair<unsigned, std::string>, unsigned>;

struct MachineLoop {
  size_t start = 0;
  unsigned instructions = 0;
  Origins own;
  Origins all;  // With inner loops.
  bool is_innermost = false;
  std::set<BlockId> joins_after;  // The BSYNCs of the regions around it.
  bool is_joined = false;         // One of those regions lies within the loop around it.
  // What lanes that have left it may run before they wait for the rest: how many statements, and itself
  // again.
  size_t statements_apart = 0;
  bool repeats_apart = false;
  bool joins = false;  // It has a convergence barrier for a branch of its own.
  bool forks = false;  // It has a branch both sides of which stay in it.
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

bool joins_whole_warp(const MachineInstruction& instruction) {
  return instruction.opcode == "WARPSYNC" || instruction.opcode == "BAR";
}

// The instructions between the BSSY at `start` and the BSYNC of the same barrier.
std::vector<bool> region_of(const MachineCode& code, const ptx::Flow& flow, BlockId start) {
  const std::string& text = code[start].text;
  const size_t name = text.find(" B", text.find("BSSY"));
  const std::string barrier = text.substr(name, text.find(',') - name) + " ";
  std::vector<bool> inside(flow.successors.size());
  inside[start] = true;
  ptx::spread(inside, flow.successors,
              [&](BlockId i) { return code[i].opcode != "BSYNC" || !code[i].has(barrier.c_str()); });
  return inside;
}

void follow_lanes_out(const MachineCode& code, const ptx::Flow& flow, LoopId id, MachineLoop& loop) {
  const auto runs_apart = [&](BlockId i) {
    return !loop.joins_after.contains(i) && !joins_whole_warp(code[i]);
  };
  std::vector<bool> apart(flow.successors.size());
  for (const BlockId exit : flow.loops[id].exits)
    for (const BlockId i : flow.successors[exit])
      apart[i] = apart[i] || (!flow.contains(id, i) && runs_apart(i));
  ptx::spread(apart, flow.successors, runs_apart);
  std::set<unsigned> marks;
  for (BlockId i = 0; i < code.size(); ++i)
    if (apart[i]) marks.insert(code[i].mark);
  loop.statements_apart = marks.size();
  loop.repeats_apart = apart[flow.loops[id].header];
}

std::vector<MachineLoop> find_loops(const MachineCode& code, bool has_polls) {
  const ptx::Flow flow(graph_of(code, has_polls));
  std::vector<MachineLoop> loops(flow.loops.size());
  for (LoopId id = 0; id < loops.size(); ++id) {
    const ptx::Loop& shape = flow.loops[id];
    MachineLoop& loop = loops[id];
    loop.start = shape.header;
    loop.is_innermost = shape.children.empty();
    const auto stays = [&](BlockId i) { return i != shape.header && flow.contains(id, i); };
    for (const BlockId i : shape.blocks) {
      const MachineInstruction& instruction = code[i];
      // UIADD3 is an IADD3 on uniform registers.
      const Origins::key_type origin{instruction.mark, instruction.opcode.substr(instruction.opcode.starts_with('U'))};
      if (instruction.mark != 0) ++loop.all[origin];
      if (flow.loop_of[i] != id) continue;
      ++loop.instructions;
      if (instruction.mark != 0) ++loop.own[origin];
      loop.joins |= instruction.opcode == "BSYNC" || joins_whole_warp(instruction);
      loop.forks |= std::ranges::count_if(flow.successors[i], stays) > 1;
    }
  }
  for (const BlockId i : flow.order) {
    if (i == code.size() || code[i].opcode != "BSSY") continue;
    const std::vector<bool> inside = region_of(code, flow, i);
    for (LoopId id = 0; id < loops.size(); ++id) {
      if (!inside[flow.loops[id].header] || flow.contains(id, i)) continue;
      loops[id].is_joined |= flow.loops[id].parent == flow.loop_of[i];
      if (!code[i].targets.empty()) loops[id].joins_after.insert(code[i].targets[0] - 1);
    }
  }
  for (LoopId id = 0; id < loops.size(); ++id) follow_lanes_out(code, flow, id, loops[id]);
  return loops;
}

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

// Unrolling folds moves and the arithmetic of indices, but repeats all else once for each trip.
bool is_repeated_each_trip(const std::string& opcode) {
  for (const char* start : {"LD", "ST", "ATOM", "RED", "F", "D", "HMMA", "MUFU", "SHFL", "BAR"})
    if (opcode.starts_with(start)) return opcode != "LDC" && opcode != "LDCU";
  return false;
}

// How many trips of `before` one trip of `after` makes: the median, over the statements in both.
double trips_in(const MachineLoop& after, const MachineLoop& before) {
  std::vector<double> ratios;
  for (const bool any_will_do : {false, true}) {
    for (const auto& [origin, count] : before.own) {
      const auto found = after.own.find(origin);
      if (found != after.own.end() && (any_will_do || is_repeated_each_trip(origin.second)))
        ratios.push_back(static_cast<double>(found->second) / count);
    }
    if (!ratios.empty()) break;
  }
  if (ratios.empty()) return 1;
  std::ranges::sort(ratios);
  return ratios[(ratios.size() - 1) / 2];
}

bool loses_reconvergence(const MachineLoop& before, const MachineLoop& after, bool is_uniform) {
  constexpr size_t kFewStatements = 16;
  const bool stays_apart = (after.repeats_apart && !before.repeats_apart) ||
                           after.statements_apart > before.statements_apart + kFewStatements;
  return (before.is_joined && !is_uniform && stays_apart) || (before.joins && !after.joins && after.forks);
}

bool is_mostly(const MachineLoop& loop, const std::set<unsigned>& marks) {
  const auto is_marked = [&](const auto& entry) { return marks.contains(entry.first.first); };
  return 2 * static_cast<size_t>(std::ranges::count_if(loop.own, is_marked)) > loop.own.size();
}

}  // namespace

std::vector<LoopChange> compare_loops(const MachineCode& original, const MachineCode& variant,
                                      const LoopKinds& kinds) {
  const std::vector<MachineLoop> before = find_loops(original, false);
  const std::vector<MachineLoop> after = find_loops(variant, true);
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
    change.lost_reconvergence = loses_reconvergence(loop, *same, is_mostly(loop, kinds.uniform));
  }
  return changes;
}

}  // namespace hkc::test
