#include "ptx-inject/passes/passes.h"

// A thread that stops in a divergent loop parks its registers, and skips ahead to the place where all threads
// of its CTA come together anyway. They vote there, at one aligned barrier. There is no way back into the
// loop but the resume variant's: it would make values that are the same in a warp look as if they were not.
namespace hkc::ptx {
namespace {

// `number` says which site a thread comes from. Returns the block of the vote.
BlockId add_vote(Routine& kernel, Site& site, const Operand& number, size_t own_number, const Slot& slot) {
  const BlockId rest = kernel.move_block(site.block);
  const BlockId vote = kernel.move_block(site.block);
  std::vector<Instruction>& original = kernel.blocks[rest].code;
  if (!original.empty() && original.front().any(kAligned) && !original.front().has_result())
    original.erase(original.begin());
  Code(kernel, site.block).run("mov.u32", {number, own_number});

  site.resume_at = site.block;
  site.stopped = kernel.add_block(kColdPlace);
  Code code(kernel, vote);
  code.branch(when(code.make("bar.red.or.pred", {0, code.make("setp.ne.u32", {number, own_number})})),
              site.stopped);
  kernel.blocks[vote].uniform_branch = true;
  Code stopped(kernel, site.stopped);
  stopped.run("st.local.u32", {slot.parked_number(stopped), number});
  return vote;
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
    sites[place].without_slot = kernel.add_block(kColdPlace);
    Code(kernel, sites[place].without_slot).run("trap");
    for (size_t i = place + 1; i < sites.size() && sites[i].parks; ++i) {
      Code code(kernel, sites[i].stopped);
      slot.park_registers(code, Direction::save, sites[i]);
      // Left undefined, these would take a register all the way from the kernel's start.
      for (const RegisterId reg : sites[i].not_yet_written) code.clear(reg);
      code.run("mov.u32", {number, i + 1});
      kernel.blocks[sites[i].stopped].next = vote;
      sites[i].number = number.reg;
    }
  }
}

}  // namespace hkc::ptx
