// The form that analyses and passes work on. A Program is a kernel with all that it reaches, a Routine is one
// function, and a Block is a basic block whose branch is held as edges rather than as instructions.
//
// Blocks and registers are named by their indices. Passes only append them, so an index stays valid through
// every pass but inline_calls. A reference to a Block does not outlast the next add_block.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptx-inject/ir/instruction.h"
#include "ptx-inject/parse/ast.h"
#include "ptx-inject/variants.h"
#include "src/base/error.h"

namespace hkc::ptx {

using BlockId = uint32_t;
inline constexpr BlockId kNoBlock = ~BlockId{0};

// A barrier or a .sync collective is the first instruction of its block. A block with no successor ends in
// ret, exit or trap. Generated code, which is never analysed, may hold labels and branches as well.
struct Block {
  std::vector<Instruction> code;
  Guard condition;  // If it holds, control goes to `taken`; otherwise to `next`.
  BlockId taken = kNoBlock;
  BlockId next = kNoBlock;
  RegisterId index = kNoRegister;  // A brx.idx: control goes to table[index].
  std::vector<BlockId> table;
  bool uniform_branch = false;  // .uni
  int64_t place = 0;            // Blocks are printed by place, and then by id.

  // The register that decides where control goes, if any.
  RegisterId selector() const { return condition ? condition.reg : index; }
  // Has each edge to `from` lead to `to` instead.
  void retarget(BlockId from, BlockId to);
};

// Calls `visit` with each of the block's edges, which it may change if `block` is not const.
template <class AnyBlock, class Visit>
void for_each_edge(AnyBlock& block, Visit&& visit) {
  if (block.taken != kNoBlock) visit(block.taken);
  if (block.next != kNoBlock) visit(block.next);
  for (auto& target : block.table) visit(target);
}

// The places of blocks that come from the source are this far apart.
inline constexpr int64_t kPlaceStep = 8;
inline constexpr int64_t kColdPlace = std::numeric_limits<int64_t>::max();

struct Routine {
  Function head;  // All but the body.
  std::vector<Block> blocks;
  BlockId entry = 0;
  Traits traits = 0;    // Of its instructions, and of all that it calls.
  uint32_t labels = 0;  // How many generated code has made.

  BlockId add_block(int64_t place, BlockId next = kNoBlock);
  BlockId append_block() { return add_block(kPlaceStep * static_cast<int64_t>(blocks.size())); }
  // A new entry block, which leads to the old one.
  BlockId prepend_block();
  // Moves the code and edges of `block` to a new one, which it returns, and to which `block` then leads.
  BlockId move_block(BlockId block);
};

std::string label_of(BlockId block);

// Calls `visit` with each instruction of `routine`, const or not.
template <class AnyRoutine, class Visit>
void for_each_instruction(AnyRoutine& routine, Visit&& visit) {
  for (auto& block : routine.blocks)
    for (auto& instruction : block.code) visit(instruction);
}

// Calls `visit` with each operand of `instruction`, const or not, nested ones too.
template <class AnyInstruction, class Visit>
void for_each_operand(AnyInstruction& instruction, Visit&& visit) {
  for (auto& operand : instruction.operands) walk(operand, visit);
}

// A kernel, with all that it reaches.
struct Program {
  Routine kernel;
  std::map<std::string, Routine> callees;
  std::map<std::string, const Function*> system_calls;
  std::map<std::string, Variable> variables;  // Of the module's scope.
  // The first thing that keeps it from leaving its module. The rest is then incomplete.
  std::optional<Error> unsupported;

  // A variable or parameter that the kernel can name; null if there is none.
  const Variable* find_variable(const std::string& name) const;
  // The routine that `call` runs; null for a system call.
  const Routine* callee_of(const Instruction& call) const;
};

// Calls `visit` with the kernel and then each callee of `program`, const or not.
template <class AnyProgram, class Visit>
void for_each_routine(AnyProgram& program, Visit&& visit) {
  visit(program.kernel);
  for (auto& [name, callee] : program.callees) visit(callee);
}

// A module with the version, target and pragmas of `original`, and nothing in it.
Module empty_module_like(const Module& original);
// Whether the module's target has independent thread scheduling and scoped loads (sm_70 and later).
bool targets_volta(const Module& module);

bool is_dynamic_shared(const Variable& variable);
std::vector<Parameter> lay_out_parameters(const Function& kernel);

constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace hkc::ptx
