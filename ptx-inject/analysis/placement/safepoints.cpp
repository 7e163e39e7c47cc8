#include "ptx-inject/analysis/placement/safepoints.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ptx-inject/analysis/placement/rematerialize.h"
#include "ptx-inject/analysis/placement/tiers.h"
#include "ptx-inject/analysis/values/offset_alignment.h"

namespace hkc::ptx {
namespace {

// Turns choices into sites.
class SiteMaker {
 public:
  SiteMaker(const Program& program, const Registers& registers, const Invariants& invariants,
            const Pointers& pointers, const TierSelector& tiers)
      : program_(program),
        registers_(registers),
        flow_(registers.flow),
        invariants_(invariants),
        pointers_(pointers),
        tiers_(tiers),
        site_of_(flow_.loops.size()) {}

  Safepoints make(const Choices& choices, const LoopLengths& lengths) && {
    std::map<BlockId, std::vector<LoopId>> gatherings;
    for (const auto& [loop, choice] : choices) {
      if (choice.gathers_at != kNoBlock) {
        gatherings[choice.gathers_at].push_back(loop);
      } else if (choice.group) {
        add_loop(loop, choice);
      }
    }
    for (const auto& [place, loops] : gatherings) {
      Site& gathering = add_site(place, flow_.loop_of[place]);
      gathering.gathers = true;
      gathering.group = choices.at(loops[0]).gathered;
      for (const LoopId loop : loops) {
        Site& site = add_loop(loop, choices.at(loop));
        site.parks = true;
        std::ranges::set_difference(tiers_.live_at(place), tiers_.live_at(site.block),
                                    std::back_inserter(site.not_yet_written));
        std::ranges::set_intersection(tiers_.live_at(place), tiers_.live_at(site.block),
                                      std::back_inserter(site.intact));
      }
    }
    add_sync_sites(choices);
    if (!result_.sites.empty()) result_.mixed = pointers_.mixed;
    lengths.pace(result_.sites, site_of_, tiers_.uniformity(), tiers_.products());
    return std::move(result_);
  }

  // CTAs may meet at different grid barriers, so each of those gets a site or none does.
  Safepoints make(const GridBarriers& barriers, const LoopLengths& lengths) && {
    if (!barriers.obstacle.empty()) return {.reason = barriers.obstacle};
    for (const GridWait& wait : barriers.waits) {
      Obstacle obstacle = tiers_.obstacle_to_sync_site(wait.end);
      for (const RegisterId reg : tiers_.live_at(wait.end))
        if (barriers.is_of_workspace[reg] && !invariants_.contains(reg))
          obstacle = "a value from the grid's workspace is live there";
      if (obstacle) {
        return {.reason = fmt::format("the grid barrier at PTX line {} has no safepoint: {}",
                                      registers_.routine.blocks[wait.end].code.front().line, obstacle)};
      }
      add_site(wait.end, flow_.loop_of[wait.end]).grid_wait = wait;
    }
    result_.grid_arrivals = barriers.arrivals;
    result_.mixed = pointers_.mixed;
    for (LoopId loop = 0; loop < flow_.loops.size(); ++loop) {
      const auto is_within = [&](const GridWait& wait) { return flow_.contains(loop, wait.spin); };
      result_.is_partial |= lengths.is_long(loop) && std::ranges::none_of(barriers.waits, is_within);
    }
    result_.reason = result_.is_partial ? "stops at its grid barriers, and not in the loops between them"
                                        : "stops at its grid barriers";
    return std::move(result_);
  }

 private:
  // Less than that of a pair of words is of no use to ptxas.
  uint32_t offset_alignment(RegisterId pointer) {
    constexpr uint32_t kLeastUseful = 8;
    if (pointers_.of(pointer).variable->space != Space::shared || pointers_.mixed.contains(Space::shared))
      return 1;
    if (zero_low_bits_.empty()) zero_low_bits_ = count_zero_low_bits(program_, registers_);
    const uint32_t alignment = uint32_t{1} << zero_low_bits_[pointer];
    return alignment >= kLeastUseful ? alignment : 1;
  }

  Site& add_site(BlockId block, LoopId around) {
    Site& site = result_.sites.emplace_back(Site{.block = block});
    for (; around != kNoLoop; around = flow_.loops[around].parent)
      site.outer_headers.insert(site.outer_headers.begin(), flow_.loops[around].header);
    std::vector<RegisterId> recomputed;
    for (const RegisterId reg : tiers_.live_at(block)) {
      const Origin origin = pointers_.of(reg);
      if (invariants_.contains(reg)) {
        recomputed.push_back(reg);
      } else if (origin.kind == Origin::Kind::pointer) {
        site.saved.push_back(
            {reg, origin.variable->name, origin.variable->space, origin.generic, offset_alignment(reg)});
      } else if (!registers_.writes(reg).empty()) {
        site.saved.push_back({reg});
      }
    }
    for (SavedRegister& saved : site.saved) saved.is_uniform = tiers_.uniformity().is_uniform(saved.reg);
    const std::vector<Instruction> derived = rematerialize_derived(registers_, invariants_, site, recomputed);
    site.rematerialized = invariants_.rematerialize(recomputed);
    site.rematerialized.insert(site.rematerialized.end(), derived.begin(), derived.end());
    return site;
  }

  Site& add_loop(LoopId loop, const Choice& choice) {
    site_of_[loop] = result_.sites.size();
    Site& site = add_site(flow_.loops[loop].header, flow_.loops[loop].parent);
    site.group = *choice.group;
    return site;
  }

  // Adds to `waits` the collectives that may pair with any of them. Both are in ascending order.
  std::vector<BlockId> with_partners(std::vector<BlockId> waits) const {
    const std::vector<BlockId>& pairing = tiers_.uniformity().pairing_collectives();
    if (std::ranges::none_of(waits,
                             [&](BlockId block) { return std::ranges::binary_search(pairing, block); }))
      return waits;
    std::vector<BlockId> all;
    std::ranges::set_union(waits, pairing, std::back_inserter(all));
    return all;
  }

  void add_sync_sites(const Choices& choices) {
    std::vector<LoopId> meeting;
    std::vector<LoopId> by_thread;
    for (const auto& [loop, choice] : choices) {
      result_.stoppers_meet_warp |= choice.crosses_collective;
      if (choice.meets) meeting.push_back(loop);
      if (choice.meets && choice.group == Group::thread) by_thread.push_back(loop);
    }
    const std::vector<BlockId> first_waits = with_partners(tiers_.sync_graph().ends_of(by_thread, kAnySync));
    std::vector<BlockId> all;
    std::ranges::set_union(tiers_.sync_graph().ends_of(meeting, kBarrier), first_waits,
                           std::back_inserter(all));
    for (const BlockId block : all) {
      Site& site = add_site(block, flow_.loop_of[block]);
      site.meets_cta = registers_.routine.blocks[block].code.front().any(kBarrier);
      site.meets_warp = result_.stoppers_meet_warp && std::ranges::binary_search(first_waits, block);
    }
  }

  const Program& program_;
  const Registers& registers_;
  const Flow& flow_;
  const Invariants& invariants_;
  const Pointers& pointers_;
  const TierSelector& tiers_;
  std::vector<std::optional<size_t>> site_of_;
  std::vector<uint8_t> zero_low_bits_;  // Counted when they are first needed.
  Safepoints result_;
};

uint32_t line_of(const Registers& registers, LoopId loop) {
  for (const BlockId block : registers.flow.loops[loop].blocks)
    for (const Instruction& instruction : registers.routine.blocks[block].code)
      if (instruction.line != 0) return instruction.line;
  return registers.routine.head.line;
}

// Why the last loop without a site has none; empty if each has one. With `spins`, only those that may wait
// count.
std::string explain_gap(const Registers& registers, const Choices& choices, const SpinLoops* spins) {
  for (const auto& [loop, choice] : choices | std::views::reverse)
    if (!choice.group && (!spins || spins->may_wait(loop)))
      return fmt::format("the loop at PTX line {} has no safepoint: {}", line_of(registers, loop),
                         choice.obstacle);
  return {};
}

// `unhindered` are the choices with no way of stopping ruled out.
void blame_disabled_tiers(Choices& choices, const Choices& unhindered) {
  for (auto& [loop, choice] : choices)
    if (!choice.group) choice.obstacle = unhindered.at(loop).group ? kRuledOut : unhindered.at(loop).obstacle;
}

char tier_of(const std::vector<Site>& sites) {
  const auto meets = [](const Site& site) { return site.meets_cta || site.meets_warp; };
  const auto is_uniform = [](const Site& site) { return site.group == Group::cta; };
  return std::ranges::any_of(sites, meets) ? 'P' : std::ranges::any_of(sites, is_uniform) ? 'U' : 'T';
}

// State that lasts from one instruction to a later one, and that no slot holds: the carry flag, and the
// arguments and results of a call. Compilers keep both within a block.
const Instruction* find_hidden_state(const Routine& kernel, const Flow& flow) {
  for (const BlockId block : flow.order) {
    bool has_carry = false;
    bool has_result = false;
    const Instruction* argument = nullptr;
    for (const Instruction& instruction : kernel.blocks[block].code) {
      if (instruction.any(kPure)) continue;
      if (!has_carry && (instruction.is("addc") || instruction.is("subc") || instruction.is("madc")))
        return &instruction;
      has_carry |= instruction.has("cc");
      has_result |= instruction.any(kCall);
      if (instruction.any(kCall)) argument = nullptr;
      if (instruction.space() != Space::param) continue;
      if (instruction.is("st")) argument = &instruction;
      if (instruction.is("ld") && !has_result && !loads_kernel_parameter(kernel, instruction))
        return &instruction;
    }
    if (argument) return argument;
  }
  return nullptr;
}

// What rules out every site; empty if nothing does.
std::string find_general_obstacle(const Program& program, const Flow& flow) {
  if (!flow.reducible) return "has a loop with more than one entry";
  for (const auto& [name, callee] : program.callees)
    if (callee.traits & (kBarrier | kCollective | kNamesShared | kGridPosition | kClock | kGridWorkspace))
      return fmt::format("calls {}, which cannot be inlined", demangle(name));
  if (const Instruction* hidden = find_hidden_state(program.kernel, flow))
    return fmt::format("keeps a carry flag or a call's parameter across a branch (PTX line {})",
                       hidden->line);
  return {};
}

// A note on a callee whose loops have to finish; empty if there is none.
std::string find_looping_callee(const Program& program) {
  for (const auto& [name, callee] : program.callees)
    if (callee.traits & kHasLoop)
      return fmt::format("{} loops or recurses, and cannot be inlined", demangle(name));
  return {};
}

}  // namespace

Safepoints choose_safepoints(const Program& program, const Registers& registers,
                             const RewriteOptions& options, bool waits) {
  if (std::string obstacle = find_general_obstacle(program, registers.flow); !obstacle.empty())
    return {.reason = std::move(obstacle)};
  const Invariants invariants(registers);
  const LoopLengths lengths(program, registers, invariants, options.poll_instructions);
  const std::string callee = find_looping_callee(program);
  if (waits && !callee.empty()) return {.reason = callee};
  if (!lengths.any_long())
    return {.reason = callee.empty() ? "has only short loops, so its CTAs are short" : callee};

  const Pointers pointers(program, registers);
  if (pointers.stored)
    return {.reason = fmt::format("stores a shared or local address (PTX line {})", pointers.stored->line)};
  if (pointers.passed) {
    return {.needs_inlining = true,
            .reason = fmt::format(
                "passes a shared or local address to a function that cannot be inlined (PTX line {})",
                pointers.passed->line)};
  }
  if (pointers.placed) {
    return {.needs_alignments = pointers.wanted_alignments,
            .reason = fmt::format("relies on where its shared or local memory lies (PTX line {})",
                                  pointers.placed->line)};
  }
  std::optional<SpinLoops> spins;
  if (waits) spins.emplace(program, registers);
  const auto tiers_with = [&](const RewriteOptions& ways) {
    return TierSelector(program, registers, invariants, lengths, pointers, spins ? &*spins : nullptr, ways);
  };
  if (program.kernel.traits & kGridWorkspace)
    return SiteMaker(program, registers, invariants, pointers, tiers_with({.tier_p = true}))
        .make(find_grid_barriers(registers), lengths);
  const TierSelector tiers = tiers_with(options);
  if (tiers.uniformity().splits_barriers() && !options.tier_p)
    return {.reason = "its threads may wait at different barriers at once, which takes tier P"};
  Choices choices = tiers.choose();
  if (!options.tier_t || !options.tier_u || !options.gathering)
    blame_disabled_tiers(choices, tiers_with({.tier_p = options.tier_p}).choose());
  if (spins) {
    // A thread that spins with no site could wait for ever for one that has stopped.
    if (std::string gap = explain_gap(registers, choices, &*spins); !gap.empty()) return {.reason = gap};
  }
  const std::string gap = explain_gap(registers, choices, nullptr);

  Safepoints result = SiteMaker(program, registers, invariants, pointers, tiers).make(choices, lengths);
  result.is_partial = !result.sites.empty() && (!gap.empty() || !callee.empty());
  if (result.sites.empty()) {
    result.reason = gap;
  } else if (gap.empty()) {
    result.reason = fmt::format("stops in each of its long loops (tier {})", tier_of(result.sites));
  } else {
    result.reason = fmt::format("stops in {} of its {} long loops (tier {}); {}", count_sites(choices),
                                choices.size(), tier_of(result.sites), gap);
  }
  if (std::ranges::count(result.sites, Group::loose_warp, &Site::group) != 0)
    result.reason += "; a warp stops only while all its lanes keep together";
  if (!callee.empty()) result.reason += "; " + callee;
  return result;
}

}  // namespace hkc::ptx
