#include <cstddef>
#include <ranges>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// All CTAs of a cooperative launch must stop at the same grid barrier, so only the first one looks for the
// stop. It does so before it arrives, and leaves its answer in Control::grid_stop, which the barrier itself
// then makes visible to the rest. A slow CTA may read that word at the end of the barrier before, so the
// answer names its barrier by the top bit that the barrier's word has until all have arrived.
namespace hkc::ptx {
namespace {

Operand grid_stop(Builder& code) { return at(load_control(code), offsetof(abi::Control, grid_stop)); }

void announce_stop(Builder& code, const Instruction& arrival) {
  const std::string done = code.new_label();
  code.jump(done, when(code.make("setp.ne.u32", {code.cta_id(), 0})));
  code.jump(done, unless(is_asked_to_stop(code, load_control(code))));
  const Operand word =
      code.make(arrival.space() ? "ld.relaxed.gpu.global.u32" : "ld.relaxed.gpu.u32", {arrival.operands[1]});
  code.emit("st.relaxed.gpu.global.u32", {grid_stop(code), code.make("or.b32", {word, 1})});
  code.emit("membar.gl");
  code.label(done);
}

void announce_before(Routine& kernel, Position arrival) {
  std::vector<Instruction>& block = kernel.blocks[arrival.block].code;
  const std::vector<Instruction> rest(block.begin() + arrival.index, block.end());
  block.erase(block.begin() + arrival.index, block.end());
  Builder code(kernel, arrival.block);
  announce_stop(code, rest.front());
  for (const Instruction& instruction : rest) code.add(instruction);
}

// The vote takes the place of the barrier that ends the wait.
void vote_after(Routine& kernel, const GridWait& wait, Site& site) {
  const Operand stops = Builder(kernel, wait.fork).make("mov.pred", {0});
  const BlockId check = kernel.add_block(kernel.blocks[wait.join].place - 1, wait.join);
  kernel.blocks[wait.way_out].retarget(wait.join, check);
  Builder code(kernel, check);
  const Operand answer = code.make("ld.relaxed.gpu.global.u32", {grid_stop(code)});
  const Operand change = code.make("xor.b32", {answer, Operand::of_register(wait.word)});
  code.emit("setp.lt.and.s32", {stops, change, 0, code.make("setp.ne.u32", {answer, 0})});

  site.resume_at = kernel.move_block(wait.end);
  std::vector<Instruction>& rest = kernel.blocks[site.resume_at].code;
  rest.erase(rest.begin());
  site.stopped = kernel.add_block(kColdPlace);
  Builder vote(kernel, wait.end);
  vote.branch(when(any_in_cta(vote, stops)), site.stopped);
}

}  // namespace

void insert_grid_votes(Routine& kernel, Safepoints& safepoints) {
  for (const Position arrival : safepoints.grid_arrivals | std::views::reverse)
    announce_before(kernel, arrival);
  // The end of one wait may hold the fork of the next, which has to be dealt with before it is moved.
  for (Site& site : safepoints.sites | std::views::reverse)
    if (site.grid_wait) vote_after(kernel, *site.grid_wait, site);
}

}  // namespace hkc::ptx
