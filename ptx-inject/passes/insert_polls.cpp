#include <algorithm>
#include <cstddef>
#include <map>
#include <unordered_map>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/control.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

constexpr uint32_t kMailboxWords = 0xf8000000;  // From here up: one poll in 32 crosses the bus.

// Whether this thread should stop: its launch is asked to, and no CTA has yet found the pool full. The second
// part also keeps a CTA that found no slot from trying for ever. One that `parks` must be sure of a slot.
Operand should_stop(Code& code, bool parks) {
  const Operand control = load_control(code);
  const Operand stop =
      code.make("ld.relaxed.gpu.global.u32", {at(control, offsetof(abi::Control, stop_seq))});
  consult_mailbox(code, control, stop, code.make("setp.ge.u32", {draw_word(code), kMailboxWords}));
  const Operand is_asked = code.make("setp.le.u32", {stop, load_seq(code)});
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
    std::vector<BlockId> ticks;
    ticks.reserve(safepoints_.sites.size());
    for (Site& site : safepoints_.sites) ticks.push_back(site.pacing ? reroute(site) : kNoBlock);
    for (size_t i = 0; i < ticks.size(); ++i) {
      Site& site = safepoints_.sites[i];
      if (!site.pacing) continue;
      const BlockId poll = add_poll(site);
      if (site.pacing->strips) {
        run_in_strips(site, poll);
      } else {
        unroll(site, ticks[i]);
        count_down(site, ticks[i], poll);
      }
    }
    for (Site& site : safepoints_.sites)
      if (!site.pacing && !site.gathers) add_meeting(site);
  }

 private:
  int64_t last_place(const std::vector<BlockId>& blocks) const {
    int64_t last = 0;
    for (const BlockId block : blocks) last = std::max(last, kernel_.blocks[block].place);
    return last;
  }

  void retarget(const std::vector<BlockId>& sources, BlockId from, BlockId to) {
    for (const BlockId source : sources)
      for_each_edge(kernel_.blocks[source], [&](BlockId& target) { target = target == from ? to : target; });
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
    if (is_new) found->second = Code(kernel_, kernel_.entry).make("mov.s32", {full_budget()});
    return found->second;
  }

  uint32_t full_budget() const {
    uint32_t most = 0;
    for (const Site& site : safepoints_.sites)
      if (site.pacing) most = std::max(most, site.pacing->allowance);
    return most;
  }

  BlockId add_poll(Site& site) {
    const BlockId poll = kernel_.add_block(kColdPlace, site.resume_at);
    Code code(kernel_, poll);
    if (!site.pacing->strips) code.run("mov.s32", {budget(site.group), site.pacing->allowance});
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

  // Waits until each other thread has exited, stopped, or come to a meeting, which `yes` then tells to stop.
  BlockId add_rendezvous(const Site& site, const Operand& yes) {
    const BlockId rendezvous = kernel_.add_block(kColdPlace, site.stopped);
    Code code(kernel_, rendezvous);
    const bool tells_warp = site.pacing && site.group == Group::thread && safepoints_.stoppers_meet_warp;
    any_in_cta(code, tells_warp ? any_in_warp(code, yes) : yes);
    return rendezvous;
  }

  void count_down(const Site& site, BlockId tick, BlockId poll) {
    const Operand left = budget(site.group);
    Code code(kernel_, tick);
    code.run("sub.s32", {left, left, site.pacing->trip_cost * site.pacing->copies});
    code.branch(when(code.make("setp.gt.s32", {left, 0})), site.block);
    kernel_.blocks[tick].next = poll;
    kernel_.blocks[tick].uniform_branch = site.group >= Group::warp;
  }

  // Each copy keeps its exits, and only the last one's back edges lead to `tick`.
  void unroll(const Site& site, BlockId tick) {
    const Loop& loop = site.pacing->loop;
    if (site.pacing->copies == 1) return;
    std::unordered_map<BlockId, BlockId> offset_of;
    std::vector<Block> pattern;
    for (const BlockId block : loop.blocks) {
      offset_of[block] = pattern.size();
      pattern.push_back(kernel_.blocks[block]);
    }
    const int64_t place = last_place(loop.blocks);
    kernel_.blocks[tick].place = place + 1;
    retarget(loop.latches, tick, kernel_.blocks.size());
    for (uint32_t left = site.pacing->copies - 1; left > 0; --left) {
      const auto first = static_cast<BlockId>(kernel_.blocks.size());
      for (const Block& original : pattern) {
        Block& copy = kernel_.blocks.emplace_back(original);
        copy.place = place;
        for_each_edge(copy, [&](BlockId& target) {
          if (const auto found = offset_of.find(target); found != offset_of.end()) {
            target = first + found->second;
          } else if (target == tick && left > 1) {
            target = first + pattern.size();
          }
        });
      }
    }
  }

  // The loop compares with the strip's limit instead of its bound. When it leaves, the real comparison tells
  // the end of a strip from the end of the loop.
  void run_in_strips(const Site& site, BlockId poll) {
    const Pacing& pacing = *site.pacing;
    const Counter& counter = *pacing.strips;
    const std::optional<Operand> account = pacing.charges ? std::optional(budget(site.group)) : std::nullopt;
    Code start(kernel_, site.resume_at);
    const Operand limit = limit_strip(start, pacing, account);

    const BlockId end = kernel_.add_block(kernel_.blocks[counter.exit].place);
    Block& latch = kernel_.blocks[counter.exit];
    Block& recheck = kernel_.blocks[end];
    Instruction& compare = kernel_.blocks[counter.compare.block].code[counter.compare.index];
    recheck.code.push_back(compare);
    compare.operands[counter.bound_operand] = limit;
    const bool repeats_if_taken = latch.taken == site.block;
    recheck.condition = {latch.condition.reg,
                         repeats_if_taken ? latch.condition.negated : !latch.condition.negated};
    recheck.taken = poll;
    recheck.next = std::exchange(repeats_if_taken ? latch.next : latch.taken, end);
    recheck.uniform_branch = latch.uniform_branch;
  }

  // Comes before the block's barrier or collective, and stands in for a barrier that yields no value.
  void add_meeting(Site& site) {
    const BlockId rest = kernel_.move_block(site.block);
    site.resume_at = site.block;
    site.stopped = kernel_.add_block(kColdPlace);
    if (never_.reg == kNoRegister) never_ = Code(kernel_, kernel_.entry).make("mov.pred", {0});
    Code code(kernel_, site.block);
    Operand stops = site.meets_warp ? any_in_warp(code, never_) : never_;
    if (site.meets_cta) stops = any_in_cta(code, stops);
    code.branch(when(stops), site.meets_cta ? site.stopped : add_rendezvous(site, stops));
    std::vector<Instruction>& original = kernel_.blocks[rest].code;
    if (site.meets_cta && !original.front().has_result()) original.erase(original.begin());
  }

  Routine& kernel_;
  Safepoints& safepoints_;
  std::map<Group, Operand> budgets_;
  Operand never_;
};

}  // namespace

void insert_polls(Routine& kernel, Safepoints& safepoints) {
  kernel.prepend_block();
  PollInserter(kernel, safepoints).run();
}

}  // namespace hkc::ptx
