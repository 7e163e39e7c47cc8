#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

// Exits if this CTA has finished.
Operand look_up_index(Builder& code) {
  const Operand work = load_field(code, load_control(code), offsetof(abi::Control, work));
  const Operand indices = load_field(code, work, offsetof(abi::WorkList, ctas));
  Operand index =
      code.make("ld.global.u32", {at(code.make("mad.wide.u32", {code.cta_id(), sizeof(uint32_t), indices}))});
  code.emit("ret", {}, when(code.make("setp.eq.u32", {index, abi::kNever})));
  return index;
}

// One thread draws the ticket. Shared memory may be full, so it reaches the others a bit at a time, by votes
// at the barrier.
Operand draw_ticket(Builder& code) {
  const Operand last = code.make("sub.u32", {code.special("%nctaid.x"), 1});
  Operand index = code.make("mov.u32", {0});
  code.emit("atom.global.inc.u32", {index, at(load_control(code), offsetof(abi::Control, next_ticket)), last},
            when(code.make("setp.eq.u32", {code.thread_id(), 0})));
  const Operand left = code.make("mov.u32", {32});
  const std::string again = code.start_loop();
  const Operand top_bit = any_in_cta(code, code.make("setp.lt.s32", {index, 0}));
  code.emit("mad.lo.u32", {index, index, 2, code.make("selp.u32", {1, 0, top_bit})});
  code.emit("sub.u32", {left, left, 1});
  code.jump(again, when(code.make("setp.ne.u32", {left, 0})));
  return index;
}

}  // namespace

void assign_work(Routine& kernel, WorkIndex work_index) {
  if (work_index == WorkIndex::by_position) return;
  const BlockId prologue = kernel.prepend_block();
  Builder code(kernel, prologue);
  const Operand index = work_index == WorkIndex::by_original_id ? look_up_index(code) : draw_ticket(code);
  for (BlockId block = 0; block < kernel.blocks.size(); ++block) {
    for (Instruction& instruction : kernel.blocks[block].code) {
      if (block == prologue || instruction.any(kGridPosition)) continue;
      for_each_operand(instruction, [&](Operand& operand) {
        if (operand.kind == Operand::Kind::special && operand.name.starts_with("%ctaid."))
          operand = operand.name == "%ctaid.x" ? index : Operand::of_integer(0);
      });
    }
  }
}

}  // namespace hkc::ptx
