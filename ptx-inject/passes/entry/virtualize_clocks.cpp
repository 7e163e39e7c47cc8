#include <cstddef>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

// Each multiprocessor has a cycle counter of its own, and a CTA resumes on any of them, perhaps of another
// GPU. With the real counter a difference could be negative, and a loop that waits for a cycle might never
// end.
namespace hkc::ptx {
namespace {

// What this CTA adds to the real counter. One thread takes it for all, so that their clocks agree.
Operand find_clock_offset(Builder& code) {
  Operand offset = code.make("mov.u64", {0});
  const Operand work = load_field(code, load_control(code), offsetof(abi::Control, work));
  const Operand saved = code.make("ld.global.u32", {at(work, offsetof(abi::WorkList, saved))});
  const Operand item = code.special("%ctaid.x");
  const std::string done = code.new_label();
  code.jump(done, when(code.make("setp.ge.u32", {item, saved})));
  const Operand slots = load_field(code, work, offsetof(abi::WorkList, slots));
  const Operand slot = load_field(code, code.make("mad.wide.u32", {item, sizeof(uint64_t), slots}), 0);
  const Operand then = load_field(code, slot, offsetof(abi::SlotHeader, clock));
  code.emit("sub.u64", {offset, then, read_clock(code)},
            when(code.make("setp.eq.u32", {code.thread_id(), 0})));
  broadcast(code, offset);
  code.label(done);
  return offset;
}

void add_with_offset(Builder& code, Instruction reader, const Operand& offset) {
  const Operand now = code.make("add.u64", {read_clock(code), offset});
  for_each_operand(reader, [&](Operand& operand) {
    if (operand.kind != Operand::Kind::special || !operand.name.starts_with("%clock")) return;
    if (operand.name == "%clock64") {
      operand = now;
    } else {
      operand =
          code.make("cvt.u32.u64", {operand.name == "%clock_hi" ? code.make("shr.u64", {now, 32}) : now});
    }
  });
  code.add(std::move(reader));
}

}  // namespace

void virtualize_clocks(Routine& kernel, const Safepoints& safepoints) {
  if (!(kernel.traits & kClock) || safepoints.sites.empty()) return;
  const BlockId prologue = kernel.prepend_block();
  Builder start(kernel, prologue);
  const Operand offset = find_clock_offset(start);
  for (BlockId block = 0; block < kernel.blocks.size(); ++block) {
    if (block == prologue) continue;
    Builder code(kernel, block);
    for (Instruction& instruction : std::exchange(kernel.blocks[block].code, {})) {
      if (instruction.any(kClock)) {
        add_with_offset(code, std::move(instruction), offset);
      } else {
        code.add(std::move(instruction));
      }
    }
  }
}

}  // namespace hkc::ptx
