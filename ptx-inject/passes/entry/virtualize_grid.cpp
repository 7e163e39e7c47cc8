#include <cstddef>
#include <map>

#include "ptx-inject/abi.h"
#include "ptx-inject/passes/abi_access.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {

void virtualize_grid(Routine& kernel) {
  if (!(kernel.traits & kGridPosition)) return;
  const BlockId prologue = kernel.prepend_block();
  Builder code(kernel, prologue);
  const Operand work = load_field(code, load_control(code), offsetof(abi::Control, work));
  const Operand ctas = load_field(code, work, offsetof(abi::WorkList, ctas));
  const Operand item = code.make("mad.wide.u32", {code.special("%ctaid.x"), sizeof(uint32_t), ctas});
  Operand rest = code.make("ld.global.u32", {at(item)});
  std::map<std::string, Operand> stand_ins;
  uint64_t offset = offsetof(abi::WorkList, grid);
  for (const std::string axis : {"x", "y", "z"}) {
    const Operand extent = code.make("ld.global.u32", {at(work, offset)});
    stand_ins["%nctaid." + axis] = extent;
    stand_ins["%ctaid." + axis] = axis == "z" ? rest : code.make("rem.u32", {rest, extent});
    if (axis != "z") rest = code.make("div.u32", {rest, extent});
    offset += sizeof(uint32_t);
  }

  for_each_instruction(kernel, [&](Instruction& instruction) {
    if (!instruction.any(kGridPosition)) return;
    // Old code reads 16 bits of these registers, which only cvt can do with an ordinary one.
    if (instruction.is("mov") && size_of(instruction.type().value_or(Type::b32)) == 2) {
      instruction.name = "cvt";
      instruction.modifiers = {"u16", "u32"};
    }
    for_each_operand(instruction, [&](Operand& operand) {
      const auto found = stand_ins.find(operand.name);
      if (operand.kind == Operand::Kind::special && found != stand_ins.end()) operand = found->second;
    });
  });
}

}  // namespace hkc::ptx
