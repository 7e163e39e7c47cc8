#include "softgpu/engine/isa/decoder.h"

#include <algorithm>

#include "softgpu/engine/decode/layout.h"
#include "softgpu/engine/fault.h"
#include "softgpu/engine/isa/common.h"

namespace softgpu {
namespace {

const Opcode* find_opcode(const ptx::Statement& statement) {
  // Several opcodes, such as add, are both floating-point and integer ones.
  const std::optional<Type> type = statement.type();
  const Opcodes arithmetic = type && ptx::is_float(*type) ? floating_opcodes() : integer_opcodes();
  for (const Opcodes family : {arithmetic, move_opcodes(), memory_opcodes(), bit_opcodes(), compare_opcodes(),
                               control_opcodes(), convert_opcodes(), call_opcodes(), atomic_opcodes(),
                               collective_opcodes(), async_opcodes(), matrix_opcodes(), texture_opcodes()}) {
    const auto found = std::ranges::find(family, statement.name, &Opcode::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

void decode_instruction(Builder& builder, const ptx::Statement& statement) {
  const Opcode* opcode = find_opcode(statement);
  if (!opcode) unsupported("unknown opcode");
  builder.begin_instruction(statement.line, statement.guard);
  Instruction instruction(builder, statement);
  opcode->decode(instruction);
  instruction.check_all_taken();
  builder.end_instruction();
}

}  // namespace

Code decode(Program& program, const ptx::Function& function) {
  const ptx::Statement* current = nullptr;
  try {
    Builder builder(program, function);
    emit_prologue(builder);
    for (const ptx::Statement& statement : function.body) {
      current = &statement;
      if (statement.is_label()) builder.define_label(statement.name);
      if (statement.is_instruction()) decode_instruction(builder, statement);
    }
    builder.begin_instruction(current ? current->line : function.line, {});
    current = nullptr;
    emit_return(builder);
    builder.resolve_branches();
    rank_ops(builder.code);
    allocate_frame(builder.code, builder.register_rows());
    return std::move(builder.code);
  } catch (const hkc::Failure& failure) {
    const std::string what = current ? "instruction " + current->mnemonic() : "function " + function.name;
    throw Fault{Trap::Kind::kUnsupported, fmt::format("unsupported {}: {}", what, failure.what()), 0,
                current ? current->line : function.line};
  }
}

}  // namespace softgpu
