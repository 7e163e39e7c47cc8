#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

// Exits if this CTA has finished.
Operand look_up_item(Code& code) {
  const Operand work = load_field(code, load_control(code), offsetof(abi::Control, work));
  const Operand items = load_field(code, work, offsetof(abi::WorkList, ctas));
  Operand item =
      code.make("ld.global.u32", {at(code.make("mad.wide.u32", {code.cta_id(), sizeof(uint32_t), items}))});
  code.run("ret", {}, when(code.make("setp.eq.u32", {item, abi::kNever})));
  return item;
}

// One thread draws the number, and rotates it through the barrier to the others, as shared memory may be
// full.
Operand take_next_item(Code& code) {
  const Operand last = code.make("sub.u32", {code.special("%nctaid.x"), 1});
  Operand item = code.make("mov.u32", {0});
  code.run("atom.global.inc.u32", {item, at(load_control(code), offsetof(abi::Control, next_ticket)), last},
           when(code.make("setp.eq.u32", {code.thread_id(), 0})));
  const Operand left = code.make("mov.u32", {32});
  const std::string again = code.start_loop();
  const Operand top_bit = any_in_cta(code, code.make("setp.lt.s32", {item, 0}));
  code.run("mad.lo.u32", {item, item, 2, code.make("selp.u32", {1, 0, top_bit})});
  code.run("sub.u32", {left, left, 1});
  code.jump(again, when(code.make("setp.ne.u32", {left, 0})));
  return item;
}

}  // namespace

void find_items(Routine& kernel, Items items) {
  if (items == Items::by_position) return;
  const BlockId prologue = kernel.prepend_block();
  Code code(kernel, prologue);
  const Operand item = items == Items::by_original_id ? look_up_item(code) : take_next_item(code);
  for (BlockId block = 0; block < kernel.blocks.size(); ++block) {
    for (Instruction& instruction : kernel.blocks[block].code) {
      if (block == prologue || instruction.any(kGridPosition)) continue;
      for_each_operand(instruction, [&](Operand& operand) {
        if (operand.kind == Operand::Kind::special && operand.name.starts_with("%ctaid."))
          operand = operand.name == "%ctaid.x" ? item : Operand::of_integer(0);
      });
    }
  }
}

}  // namespace hkc::ptx
