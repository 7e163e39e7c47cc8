#include <algorithm>
#include <cstddef>
#include <map>
#include <unordered_map>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/passes/safepoints/strip_bound.h"

// Each loop site gets a cold block that polls. A strip-mined loop comes there at the end of each strip, and
// any other when its countdown has used up the budget. Threads that see the stop wait for the rest of their
// CTA, and then go to Site::stopped, which insert_saves or insert_gatherings fills.
namespace hkc::ptx {
namespace {

// Whether this thread should stop: its launch is asked to, and no CTA has yet found the pool full. The second
// part also keeps a CTA that found no slot from trying for ever. One that `parks` must be sure of a slot.
Operand should_stop(Builder& code, bool parks) {
  const Operand control = load_control(code);
  const Operand is_asked = is_asked_to_stop(code, control);
  if (parks) {
    const Operand has_room =
        load_mailbox_field(code, control, offsetof(abi::Mailbox, has_room_for_all), is_asked);
    return code.make("setp.ne.and.u64", {has_room, 0, is_asked});
  }
  const Operand is_full =
      code.make("ld.relaxed.gpu.global.u32", {at(control, offsetof(abi::Control, pool_is_full))});
  return code.make("setp.eq.and.u32", {is_full, 0, is_asked});
}

class PollInserter {
 public:
  PollInserter(Routine& kernel, Safepoints& safepoints) : kernel_(kernel), safepoints_(safepoints) {}

  void run() {
    // Loops share edges, so all edges get their new targets before any block is split or copied.
    std::vector<BlockId> countdowns;
    countdowns.reserve(safepoints_.sites.size());
    for (Site& site : safepoints_.sites) countdowns.push_back(site.pacing ? reroute(site) : kNoBlock);
    for (size_t i = 0; i < countdowns.size(); ++i) {
      Site& site = safepoints_.sites[i];
      if (!site.pacing) continue;
      const BlockId poll = add_poll(site);
      if (site.pacing->strips) {
        strip_mine(site, poll);
      } else {
        const std::optional<Position>& test = site.pacing->early_exit;
        if (test && site.pacing->unroll_factor > 1) test_again(site, test->block, *test, countdowns[i], poll);
        unroll(site, countdowns[i]);
        count_down(site, countdowns[i], poll);
      }
      for (const HeavyRegion& region : site.pacing->heavy_regions) charge_region(site, region);
    }
    for (Site& site : safepoints_.sites)
      if (!site.pacing && !site.gathers && !site.grid_wait) add_sync_vote(site);
  }

 private:
  // What heavy regions may still cost before the next poll, and whether that poll can still wait.
  struct RegionBudget {
    Operand left;
    Operand can_wait;
  };

  int64_t last_place(const std::vector<BlockId>& blocks) const {
    int64_t last = 0;
    for (const BlockId block : blocks) last = std::max(last, kernel_.blocks[block].place);
    return last;
  }

  void retarget(const std::vector<BlockId>& sources, BlockId from, BlockId to) {
    for (const BlockId source : sources) kernel_.blocks[source].retarget(from, to);
  }

  // Puts a block before a loop that runs in strips, or on the back edges of any other, and returns it.
  BlockId reroute(Site& site) {
    const Pacing& pacing = *site.pacing;
    const int64_t place =
        pacing.strips ? kernel_.blocks[site.block].place - 1 : last_place(pacing.loop.latches) + 1;
    const BlockId added = kernel_.add_block(place, site.block);
    retarget(pacing.strips ? pacing.entries : pacing.loop.latches, site.block, added);
    site.resume_at = pacing.strips ? added : site.block;
    return added;
  }

  // Counts the instructions that are left until `group` next polls.
  Operand budget(Group group) {
    auto [found, is_new] = budgets_.try_emplace(group);
    if (is_new) found->second = Builder(kernel_, kernel_.entry).make("mov.s32", {full_budget()});
    return found->second;
  }

  uint32_t full_budget() const {
    uint32_t most = 0;
    for (const Site& site : safepoints_.sites)
      if (site.pacing) most = std::max(most, site.pacing->poll_interval);
    return most;
  }

  const RegionBudget& region_budget(const Pacing& pacing) {
    auto [found, is_new] = region_budgets_.try_emplace(pacing.charged_group);
    Builder entry(kernel_, kernel_.entry);
    if (is_new) found->second = {entry.make("mov.s32", {pacing.poll_interval}), entry.make("mov.pred", {1})};
    return found->second;
  }

  // A lane that left for the poll by itself would fall out of step with the rest for good. So one that stops
  // by itself looks for the stop on the spot, and leaves only if there is one.
  void charge_region(const Site& site, const HeavyRegion& region) {
    const auto& [left, can_wait] = region_budget(*site.pacing);
    Builder code(kernel_, region.block);
    code.emit("sub.s32", {left, left, region.cost});
    if (site.group != Group::thread) {
      code.emit("setp.gt.and.s32", {can_wait, left, 0, can_wait});
      return;
    }
    const std::string charged = code.new_label();
    code.jump(charged, when(code.make("setp.gt.s32", {left, 0})));
    code.emit("mov.s32", {left, site.pacing->poll_interval});
    code.emit("not.pred", {can_wait, should_stop(code, site.parks)});
    code.label(charged);
  }

  BlockId add_poll(Site& site) {
    const BlockId poll = kernel_.add_block(kColdPlace, site.resume_at);
    Builder code(kernel_, poll);
    if (!site.pacing->strips) code.emit("mov.s32", {budget(site.group), site.pacing->poll_interval});
    if (!site.pacing->heavy_regions.empty()) {
      code.emit("mov.s32", {region_budget(*site.pacing).left, site.pacing->poll_interval});
      code.emit("mov.pred", {region_budget(*site.pacing).can_wait, 1});
    }
    Operand stops = should_stop(code, site.parks);
    if (site.group == Group::loose_warp) stops = any_in_whole_warp(code, stops);
    if (site.group == Group::warp) stops = any_in_warp(code, stops);
    if (site.group == Group::cta) stops = any_in_cta(code, stops);
    site.stopped = kernel_.add_block(kColdPlace);
    code.branch(when(stops),
                site.group == Group::cta || site.parks ? site.stopped : add_rendezvous(site, stops));
    kernel_.blocks[poll].uniform_branch = site.group != Group::thread;
    return poll;
  }

  // Waits until each other thread has exited, stopped, or come to a sync site, where `yes` stops it.
  BlockId add_rendezvous(const Site& site, const Operand& yes) {
    const BlockId rendezvous = kernel_.add_block(kColdPlace, site.stopped);
    Builder code(kernel_, rendezvous);
    const bool tells_warp = site.pacing && site.group == Group::thread && safepoints_.stoppers_meet_warp;
    any_in_cta(code, tells_warp ? any_in_warp(code, yes) : yes);
    return rendezvous;
  }

  void count_down(const Site& site, BlockId countdown, BlockId poll) {
    const Operand left = budget(site.group);
    // ptxas would drop an empty header, and then take this loop and the one inside it for one.
    const bool fills_header = site.group == Group::thread && kernel_.blocks[site.block].code.empty();
    Builder(kernel_, fills_header ? site.block : countdown)
        .emit("sub.s32", {left, left, site.pacing->trip_cost * site.pacing->unroll_factor});
    Builder code(kernel_, countdown);
    if (site.pacing->heavy_regions.empty()) {
      code.branch(when(code.make("setp.gt.s32", {left, 0})), site.block);
    } else {
      const Operand must_poll = Operand::of_register(region_budget(*site.pacing).can_wait.reg, true);
      Operand polls = code.make("setp.le.or.s32", {left, 0, must_poll});
      if (site.pacing->charged_group != site.group)
        polls = site.group == Group::cta ? any_in_cta(code, polls) : any_in_warp(code, polls);
      code.branch(unless(polls), site.block);
    }
    // Not `.uni`: lanes that make the same trips may still be some trips apart when they come here together.
    kernel_.blocks[countdown].next = poll;
  }

  // Each copy keeps its exits and heavy regions, and only the last one's back edges lead to `countdown`.
  void unroll(Site& site, BlockId countdown) {
    const Loop& loop = site.pacing->loop;
    if (site.pacing->unroll_factor == 1) return;
    for (const Position product : site.pacing->pinned)
      round_to_nearest(kernel_.blocks[product.block].code[product.index]);
    std::unordered_map<BlockId, BlockId> offset_of;
    std::vector<Block> pattern;
    for (const BlockId block : loop.blocks) {
      offset_of[block] = pattern.size();
      pattern.push_back(kernel_.blocks[block]);
    }
    const std::vector<HeavyRegion> heavy_regions = site.pacing->heavy_regions;
    const int64_t place = last_place(loop.blocks);
    kernel_.blocks[countdown].place = place + 1;
    retarget(loop.latches, countdown, kernel_.blocks.size());
    for (uint32_t left = site.pacing->unroll_factor - 1; left > 0; --left) {
      const auto first = static_cast<BlockId>(kernel_.blocks.size());
      for (const HeavyRegion& region : heavy_regions)
        site.pacing->heavy_regions.push_back({first + offset_of.at(region.block), region.cost});
      for (const Block& original : pattern) {
        Block& copy = kernel_.blocks.emplace_back(original);
        copy.place = place;
        for_each_edge(copy, [&](BlockId& target) {
          if (const auto found = offset_of.find(target); found != offset_of.end()) {
            target = first + found->second;
          } else if (target == countdown && left > 1) {
            target = first + pattern.size();
          }
        });
      }
    }
  }

  // Returns whether to end the strip after one trip. As in charge_region, a lane looks for the stop on the
  // spot. If there is one, the budget stays used up, so that the next strip looks again if this one ends the
  // loop.
  Operand check_budget(Builder& code, const Site& site) {
    const Operand left = budget(site.group);
    const Operand stops = code.make("setp.le.s32", {left, 0});
    const std::string checked = code.new_label();
    code.jump(checked, unless(stops));
    code.emit("mov.pred", {stops, should_stop(code, site.parks)});
    code.emit("selp.s32", {left, 0, full_budget(), stops});
    code.label(checked);
    return stops;
  }

  // The loop compares with the strip's limit instead of its bound. When it leaves, the real comparison tells
  // the end of a strip from the end of the loop.
  void strip_mine(Site& site, BlockId poll) {
    const Pacing& pacing = *site.pacing;
    const Counter& counter = *pacing.strips;
    const std::optional<Operand> account = pacing.charges ? std::optional(budget(site.group)) : std::nullopt;
    Builder start(kernel_, site.resume_at);
    const Operand limit =
        emit_strip_bound(start, pacing, account,
                         pacing.checks_budget ? std::optional(check_budget(start, site)) : std::nullopt);

    const BlockId back = pacing.unroll_factor == 1 ? site.block : kernel_.add_block(0, site.block);
    kernel_.blocks[counter.exit].retarget(site.block, back);
    test_again(site, counter.exit, counter.compare, back, poll).operands[counter.bound_operand] = limit;
    unroll(site, back);
  }

  // Has a thread that leaves the loop at `exit` make the loop's `test` again, and poll if it should have gone
  // `back`. Returns the test in the loop, which may then fail too soon.
  Instruction& test_again(const Site& site, BlockId exit, Position test, BlockId back, BlockId poll) {
    const BlockId end = kernel_.add_block(kernel_.blocks[exit].place + (back != site.block));
    Block& latch = kernel_.blocks[exit];
    Block& recheck = kernel_.blocks[end];
    Instruction& compare = kernel_.blocks[test.block].code[test.index];
    recheck.code.push_back(compare);
    const bool repeats_if_taken = latch.taken == back;
    const bool repeats_if_false = repeats_if_taken == latch.condition.negated;
    recheck.condition = {latch.condition.reg, repeats_if_false};
    recheck.taken = poll;
    recheck.next = std::exchange(repeats_if_taken ? latch.next : latch.taken, end);
    recheck.uniform_branch = latch.uniform_branch;
    if (site.pacing->early_exit) {
      latch.uniform_branch = recheck.uniform_branch = latch.uniform_branch && site.group != Group::thread;
      compare.modifiers.insert(compare.modifiers.begin() + 1, repeats_if_false ? "or" : "and");
      compare.operands.push_back(
          Operand::of_register(region_budget(*site.pacing).can_wait.reg, repeats_if_false));
    }
    return compare;
  }

  // Comes before the block's barrier or collective, and stands in for a barrier that yields no value.
  void add_sync_vote(Site& site) {
    const BlockId rest = kernel_.move_block(site.block);
    site.resume_at = site.block;
    site.stopped = kernel_.add_block(kColdPlace);
    if (never_.reg == kNoRegister) never_ = Builder(kernel_, kernel_.entry).make("mov.pred", {0});
    Builder code(kernel_, site.block);
    Operand stops = site.meets_warp ? any_in_warp(code, never_) : never_;
    if (site.meets_cta) stops = any_in_cta(code, stops);
    code.branch(when(stops), site.meets_cta ? site.stopped : add_rendezvous(site, stops));
    std::vector<Instruction>& original = kernel_.blocks[rest].code;
    if (site.meets_cta && !original.front().has_result()) original.erase(original.begin());
  }

  Routine& kernel_;
  Safepoints& safepoints_;
  std::map<Group, Operand> budgets_;
  std::map<Group, RegionBudget> region_budgets_;
  Operand never_;
};

}  // namespace

void insert_polls(Routine& kernel, Safepoints& safepoints) {
  if (safepoints.sites.empty()) return;
  kernel.prepend_block();
  PollInserter(kernel, safepoints).run();
}

}  // namespace hkc::ptx
