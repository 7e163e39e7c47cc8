#include <algorithm>

#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// A thread that stops in a divergent loop parks its registers, and skips ahead to the place where all threads
// of its CTA come together anyway. They vote there, at one aligned barrier. Only the resume variant leads
// back into the loop: a CTA that finds no slot goes on in the copy that clone_gathering_loops made.
//
// Where only the lanes of a warp come together, they vote by themselves, and then wait for the other warps.
namespace hkc::ptx {
namespace {

// `number` says which site a thread comes from. Returns the block of the vote.
BlockId add_vote(Routine& kernel, Site& site, const Operand& number, size_t own_number, const Slot& slot) {
  const BlockId rest = kernel.move_block(site.block);
  const BlockId vote = kernel.move_block(site.block);
  std::vector<Instruction>& original = kernel.blocks[rest].code;
  if (!original.empty() && original.front().any(kAligned) && !original.front().has_result())
    original.erase(original.begin());
  Builder(kernel, site.block).emit("mov.u32", {number, own_number});
  const bool is_warp = site.group == Group::warp;
  Builder(kernel, site.cold_copy).emit(is_warp ? "bar.warp.sync" : "bar.sync", {is_warp ? -1 : 0});
  kernel.blocks[site.cold_copy].next = rest;

  site.resume_at = site.block;
  site.stopped = kernel.add_block(kColdPlace);
  Builder code(kernel, vote);
  Operand stops = code.make("setp.ne.u32", {number, own_number});
  if (!is_warp) stops = code.make("bar.red.or.pred", {0, stops});
  // After a barrier, the warp's vote only shows ptxas that its lanes are together where the cold copy
  // rejoins.
  stops = any_in_warp(code, stops);
  code.branch(when(stops), site.stopped);
  kernel.blocks[vote].uniform_branch = true;
  Builder stopped(kernel, site.stopped);
  stopped.emit("st.local.u32", {slot.parked_number(stopped), number});
  if (is_warp) any_in_cta(stopped, stops);
  return vote;
}

// Returns a block that takes a parked thread to the copy of its loop. It leaves alone the registers that the
// thread still has, so that ptxas knows as much about them past the gathering point as it did before.
BlockId add_way_back(Routine& kernel, const Site& site, const Slot& slot) {
  const BlockId block = kernel.add_block(kColdPlace, site.cold_copy);
  Builder code(kernel, block);
  const auto is_intact = [&](RegisterId reg) { return std::ranges::binary_search(site.intact, reg); };
  slot.park_registers(code, Direction::restore, site, site.intact);
  for (const Instruction& step : site.rematerialized) {
    bool is_needed = false;
    for_each_result(step, [&](RegisterId reg) { is_needed |= !is_intact(reg); });
    if (is_needed) code.add(step);
  }
  return block;
}

// Sends each thread of a CTA that found no slot the way that it came.
BlockId add_ways_back(Routine& kernel, const std::vector<Site>& sites, size_t place, const Slot& slot) {
  BlockId others = sites[place].cold_copy;
  for (size_t i = place + 1; i < sites.size() && sites[i].parks; ++i) {
    const BlockId way = add_way_back(kernel, sites[i], slot);
    others = kernel.add_block(kColdPlace, others);
    Builder code(kernel, others);
    const Operand number = code.make("ld.local.u32", {slot.parked_number(code)});
    code.branch(when(code.make("setp.eq.u32", {number, i + 1})), way);
  }
  return others;
}

}  // namespace

void insert_gatherings(Routine& kernel, Safepoints& safepoints, const Slot& slot) {
  if (!slot.parking()) return;
  kernel.head.variables.push_back(*slot.parking());
  std::vector<Site>& sites = safepoints.sites;
  for (size_t place = 0; place < sites.size(); ++place) {
    if (!sites[place].gathers) continue;
    const Operand number = Operand::of_register(kernel.head.add_register(Type::b32));
    const BlockId vote = add_vote(kernel, sites[place], number, place + 1, slot);
    sites[place].without_slot = add_ways_back(kernel, sites, place, slot);
    for (size_t i = place + 1; i < sites.size() && sites[i].parks; ++i) {
      Builder code(kernel, sites[i].stopped);
      slot.park_registers(code, Direction::save, sites[i]);
      // Left undefined, these would take a register all the way from the kernel's start.
      for (const RegisterId reg : sites[i].not_yet_written) code.clear(reg);
      code.emit("mov.u32", {number, i + 1});
      kernel.blocks[sites[i].stopped].next = vote;
      sites[i].number = number.reg;
    }
  }
}

}  // namespace hkc::ptx
