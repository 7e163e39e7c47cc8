#include "ptx-inject/analysis/values/products.h"

#include <algorithm>

namespace hkc::ptx {
namespace {

bool multiplies(const Instruction& instruction) {
  return is_contractible(instruction, "mul") || ends_in_product(instruction);
}

bool adds(const Instruction& instruction) {
  return is_contractible(instruction, "add") || is_contractible(instruction, "sub");
}

}  // namespace

bool ends_in_product(const Instruction& instruction) {
  return is_contractible(instruction, "div") ||
         (instruction.is("rcp") && instruction.has("approx") && !instruction.has("ftz"));
}

bool passes_on(const Instruction& instruction) {
  if (instruction.operands.size() != 2) return false;
  if (instruction.is("mov")) return true;
  if (instruction.is("cvt")) {
    const size_t only_types = instruction.has("ftz") ? 3 : 2;
    return instruction.modifiers.size() == only_types && instruction.type(0) == instruction.type(1);
  }
  return (instruction.is("neg") || instruction.is("abs")) && is_floating(instruction);
}

Products::Products(const Registers& registers, const std::vector<bool>& wanted)
    : registers_(registers), is_product_(registers.count()), is_added_(registers.count()) {
  std::vector<RegisterId> work;
  const auto marker = [&](std::vector<bool>& marks) {
    return [&](RegisterId reg) {
      if (!marks[reg]) work.push_back(reg);
      marks[reg] = true;
    };
  };
  for_each_instruction(registers.routine, [&](const Instruction& instruction) {
    if (multiplies(instruction)) for_each_result(instruction, marker(is_product_));
  });
  while (!work.empty())
    for (const RegisterId reg : std::exchange(work, {}))
      for (const Position read : registers.reads(reg))
        if (!registers.is_branch(read) && passes_on(registers.at(read)))
          for_each_result(registers.at(read), marker(is_product_));

  for_each_instruction(registers.routine, [&](const Instruction& instruction) {
    if (adds(instruction)) for_each_input(instruction, marker(is_added_));
  });
  while (!work.empty())
    for (const RegisterId reg : std::exchange(work, {}))
      for (const Position write : registers.writes(reg))
        if (passes_on(registers.at(write))) for_each_input(registers.at(write), marker(is_added_));

  crossing_ = find_live(registers, wanted,
                        [&](RegisterId reg, Position read) { return is_product_[reg] && is_addend(read); });
}

bool Products::is_addend(Position read) const {
  if (registers_.is_branch(read)) return false;
  const Instruction& reader = registers_.at(read);
  bool is_added = adds(reader);
  if (passes_on(reader)) for_each_result(reader, [&](RegisterId reg) { is_added |= is_added_[reg]; });
  return is_added;
}

// ptxas fuses a product only if that lets it drop the multiplication.
bool Products::only_added_within(LoopId loop, RegisterId reg, int depth) const {
  constexpr int kDeepest = 4;
  return depth == kDeepest || std::ranges::all_of(registers_.reads(reg), [&](Position read) {
           if (loop != kNoLoop && !registers_.flow.contains(loop, read.block)) return true;
           if (registers_.is_branch(read)) return false;
           const Instruction& reader = registers_.at(read);
           if (!passes_on(reader)) return adds(reader);
           // What becomes of one part of a packed value is not followed.
           if (!is_register(reader.operands[0]) || !is_register(reader.operands[1])) return true;
           return only_added_within(loop, reader.operands[0].reg, depth + 1);
         });
}

bool Products::may_be_unrolled(LoopId loop) const {
  const auto forbids = [](const Instruction& statement) {
    return statement.kind == Statement::Kind::pragma && statement.name.find("nounroll") != std::string::npos;
  };
  const Loop& shape = registers_.flow.loops[loop];
  return shape.children.empty() &&
         std::ranges::none_of(registers_.routine.blocks[shape.header].code, forbids);
}

bool Products::fuse_across_header(LoopId loop) const {
  return std::ranges::any_of(crossing_[registers_.flow.loops[loop].header], [&](RegisterId reg) {
    if (registers_.writes(reg).size() == 1) return only_added_within(kNoLoop, reg, 0);
    const std::optional<Position> write = registers_.only_write_in(loop, reg);
    if (!write || !may_be_unrolled(loop) || !only_added_within(loop, reg, 0)) return false;
    const Instruction& writer = registers_.at(*write);
    bool is_product = multiplies(writer);
    if (passes_on(writer))
      for_each_input(writer, [&](RegisterId input) { is_product |= is_product_[input]; });
    return is_product;
  });
}

bool Products::leave_trip(LoopId loop) const {
  const Flow& flow = registers_.flow;
  const std::vector<RegisterId>& carried = crossing_[flow.loops[loop].header];
  bool leaves = false;
  const auto check = [&](RegisterId reg) {
    leaves |= std::ranges::binary_search(carried, reg);
    for (const Position read : registers_.reads(reg))
      leaves |= !flow.contains(loop, read.block) && is_addend(read);
  };
  for (const BlockId block : flow.loops[loop].blocks) {
    for (const Instruction& instruction : registers_.routine.blocks[block].code) {
      if (!multiplies(instruction) && !passes_on(instruction)) continue;
      for_each_result(instruction, [&](RegisterId reg) {
        if (is_product_[reg]) check(reg);
      });
    }
  }
  return leaves;
}

}  // namespace hkc::ptx
