#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "ptx-inject/analysis/values/products.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// ptxas joins a warp's lanes where all the ways from a branch first meet. A parked thread that jumped
// straight to the vote would move that place to the vote, for each branch and loop around its site. So it
// goes there by way of the old places, at each of which a flag sends it on to the next.
namespace hkc::ptx {
namespace {

constexpr size_t kFewInstructions = 12;  // So few may be run by the lanes apart.

// The edges of threads that neither park nor leave the kernel before their last vote.
Edges onward_edges(const Flow& flow, const std::vector<const Site*>& parking, const Routine& kernel) {
  std::vector<bool> parks(flow.successors.size());
  std::vector<bool> leads_to_vote(parks.size());
  for (const Site* site : parking) {
    parks[site->stopped] = true;
    leads_to_vote[kernel.blocks[site->stopped].next] = true;
  }
  spread(leads_to_vote, flow.predecessors, [&](BlockId block) { return !parks[block]; });
  return flow.edges_into(leads_to_vote);
}

class ParkedPathRouter {
 public:
  ParkedPathRouter(Routine& kernel, const std::vector<const Site*>& parking, const Slot& slot)
      : kernel_(kernel),
        slot_(slot),
        parking_(parking),
        flow_(kernel),
        join_(flow_.post_dominators(onward_edges(flow_, parking, kernel))),
        outer_join_(find_outer_joins()) {}

  void run() {
    std::vector<bool> wanted(join_.size());
    for (const Site* site : parking_) find_way(*site, wanted);
    if (waypoints_.empty()) return;
    const Registers registers(kernel_, flow_);
    live_ = find_live(registers, wanted, [](RegisterId, Position) { return true; });
    leave_out_waypoints(Products(registers, wanted));

    // ptxas must not see the flag's value, or it would short-cut the way again.
    Builder entry(kernel_, kernel_.entry);
    is_parked_ = entry.make("setp.ne.u32", {hidden_zero(entry), 0});
    for (const Site* site : parking_) kept_.insert(live_[site->stopped].begin(), live_[site->stopped].end());
    for (auto& [join, waypoint] : waypoints_)
      waypoint.test = kernel_.add_block(kernel_.blocks[join].place - 1, join);
    for (const auto& [join, waypoint] : waypoints_) add_test(join, waypoint);
    for (const Site* site : parking_) {
      if (!next_.contains(site->stopped) || !waypoints_.contains(next_.at(site->stopped))) continue;
      Builder code(kernel_, site->stopped);
      code.emit("st.local.u32", {slot_.parked_number(code), Operand::of_register(site->number)});
      code.emit("setp.eq.u32", {is_parked_, hidden_zero(code), 0});
      go_on(site->stopped, site->stopped);
    }
  }

 private:
  struct Waypoint {
    RegisterId number = kNoRegister;  // Of its gathering.
    bool is_on_back_edges = false;    // It is the header of a loop around the site.
    BlockId test = kNoBlock;
  };

  // Whether a few instructions and no branch lie between the starts of the two.
  bool runs_straight_into(BlockId from, BlockId to) const {
    for (size_t instructions = 0; from != to; from = flow_.successors[from][0]) {
      instructions += std::max<size_t>(kernel_.blocks[from].code.size(), 1);
      if (instructions > kFewInstructions || flow_.successors[from].size() != 1) return false;
    }
    return true;
  }

  // By block: the next one that all ways from it pass, and that is a vote, lies outside its loop, or has
  // other ways in.
  std::vector<BlockId> find_outer_joins() const {
    std::vector<bool> votes(join_.size());
    for (const Site* site : parking_) votes[kernel_.blocks[site->stopped].next] = true;
    std::vector<BlockId> outer = join_;
    for (const BlockId from : flow_.order | std::views::reverse) {
      const LoopId loop = flow_.loop_of[from];
      BlockId& join = outer[from];
      while (join != kNoBlock && !votes[join] && flow_.dominates(from, join) &&
             (loop == kNoLoop || flow_.contains(loop, join)))
        join = outer[join];
    }
    return outer;
  }

  void find_way(const Site& site, std::vector<bool>& wanted) {
    const BlockId vote = kernel_.blocks[site.stopped].next;
    const LoopId own = flow_.loop_of[flow_.predecessors[site.stopped][0]];
    BlockId join = flow_.loops[own].header;
    while (join != kNoBlock && flow_.contains(own, join)) join = join_[join];
    std::vector<BlockId> way;
    for (; join != vote; join = outer_join_[join]) {
      if (join == kNoBlock || (waypoints_.contains(join) && waypoints_.at(join).number != site.number))
        return;
      if (!way.empty() && runs_straight_into(way.back(), join)) way.pop_back();
      way.push_back(join);
      if (waypoints_.contains(join)) break;
    }
    if (join == vote) {
      if (!way.empty() && runs_straight_into(way.back(), vote)) way.pop_back();
      way.push_back(vote);
    }
    BlockId from = site.stopped;
    wanted[from] = true;
    for (const BlockId to : way) {
      wanted[to] = true;
      next_[std::exchange(from, to)] = to;
      const LoopId loop = flow_.loop_of[to];
      if (to != vote)
        waypoints_.try_emplace(to, Waypoint{site.number, loop != kNoLoop && flow_.loops[loop].header == to &&
                                                             flow_.contains(loop, site.block)});
    }
  }

  // What a parked thread brings would merge with a product, which ptxas could then no longer fuse.
  void leave_out_waypoints(const Products& products) {
    for (auto& [from, to] : next_)
      while (waypoints_.contains(to) && products.cross(to)) to = next_.at(to);
    std::erase_if(waypoints_, [&](const auto& entry) { return products.cross(entry.first); });
  }

  void add_test(BlockId join, const Waypoint& waypoint) {
    for (const BlockId source : flow_.predecessors[join])
      if (flow_.dominates(join, source) == waypoint.is_on_back_edges)
        kernel_.blocks[source].retarget(join, waypoint.test);
    const BlockId onward = kernel_.add_block(kColdPlace);
    Builder(kernel_, waypoint.test).branch(when(is_parked_), onward);
    go_on(onward, join);
    if (waypoints_.contains(next_.at(join))) return;
    Builder code(kernel_, onward);
    code.emit("ld.local.u32", {Operand::of_register(waypoint.number), slot_.parked_number(code)});
    code.emit("setp.ne.u32", {is_parked_, hidden_zero(code), 0});
  }

  // Leads `block` on from the place `from`. Left undefined, what is first live at the next place would take a
  // register all the way from the kernel's start.
  void go_on(BlockId block, BlockId from) {
    const BlockId to = next_.at(from);
    kernel_.blocks[block].next = waypoints_.contains(to) ? waypoints_.at(to).test : to;
    Builder code(kernel_, block);
    for (const RegisterId reg : live_[to])
      if (!std::ranges::binary_search(live_[from], reg) && !kept_.contains(reg)) code.clear(reg);
  }

  Routine& kernel_;
  const Slot& slot_;
  const std::vector<const Site*>& parking_;
  const Flow flow_;
  const std::vector<BlockId> join_;  // The nearest post-dominator.
  const std::vector<BlockId> outer_join_;
  std::map<BlockId, Waypoint> waypoints_;  // By the join that each comes before.
  std::map<BlockId, BlockId> next_;        // From a site's `stopped` block or a join, to a join or the vote.
  std::set<RegisterId> kept_;              // What a parked thread may still need, if its CTA finds no slot.
  LiveSets live_;
  Operand is_parked_;
};

}  // namespace

void preserve_reconvergence(Routine& kernel, const Safepoints& safepoints, const Slot& slot) {
  std::vector<const Site*> parking;
  for (const Site& site : safepoints.sites)
    if (site.parks) parking.push_back(&site);
  if (!parking.empty()) ParkedPathRouter(kernel, parking, slot).run();
}

}  // namespace hkc::ptx
