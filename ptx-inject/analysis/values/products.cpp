#include "ptx-inject/analysis/values/products.h"

#include <algorithm>

#include "ptx-inject/analysis/values/counters.h"
#include "ptx-inject/analysis/values/folding.h"

namespace hkc::ptx {
namespace {

bool adds(const Instruction& instruction) {
  return is_contractible(instruction, "add") || is_contractible(instruction, "sub");
}

// What ptxas may do with a long loop.
enum class Unrolling { none, partial, complete };

// It unrolls in part only a loop that a counter alone ends. To do so completely, it needs one test that it
// can work out. A counter's would not do, as the loop is long.
Unrolling unrolling_of(const Registers& registers, const Invariants& invariants, LoopId loop) {
  const auto forbids = [](const Instruction& statement) {
    return statement.kind == Statement::Kind::pragma && statement.name.find("nounroll") != std::string::npos;
  };
  const Loop& shape = registers.flow.loops[loop];
  if (!shape.children.empty() || std::ranges::any_of(registers.routine.blocks[shape.header].code, forbids))
    return Unrolling::none;
  const std::vector<ExitTest> tests = find_exit_tests(registers, invariants, loop);
  bool tests_floats = false;
  for (const auto& [outcome, reader, counter] : tests) {
    if (counter) continue;
    if (!is_unknown_to_compiler(how_known(registers, invariants, Operand::of_register(outcome), reader)))
      return Unrolling::complete;
    const std::optional<Position> write = registers.only_write_in(loop, outcome);
    tests_floats |= write && is_floating(registers.at(*write));
  }
  // A test that never changes could be taken out of the loop.
  const auto changes = [&](const ExitTest& test) { return registers.written_in(loop, test.outcome); };
  return tests_floats || std::ranges::count_if(tests, changes) > 1 ? Unrolling::none : Unrolling::partial;
}

}  // namespace

bool ends_in_product(const Instruction& instruction) {
  return is_contractible(instruction, "div") ||
         (instruction.is("rcp") && instruction.has("approx") && !instruction.has("ftz"));
}

bool multiplies(const Instruction& instruction) {
  return is_contractible(instruction, "mul") || ends_in_product(instruction);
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

// Whether whatever any of `writes` puts in `reg` has a use that is no sum.
bool Products::is_needed_whole(RegisterId reg, const std::vector<Position>& writes) const {
  if (registers_.writes(reg).size() == 1) return !only_added_within(kNoLoop, reg, 0);
  return std::ranges::any_of(registers_.reads(reg), [&](Position read) {
    if (registers_.is_branch(read) || adds(registers_.at(read)) || passes_on(registers_.at(read)))
      return false;
    const std::vector<Position> found = reaching_writes(registers_, reg, read);
    return std::ranges::all_of(writes, [&](Position write) { return std::ranges::count(found, write) != 0; });
  });
}

bool Products::fuse_across(BlockId block) const {
  return std::ranges::any_of(crossing_[block], [&](RegisterId reg) {
    return !is_needed_whole(reg, reaching_writes(registers_, reg, {block, 0}));
  });
}

// A quotient's second factor is the reciprocal of its divisor, which is computed unless that is a literal.
bool Products::has_computed_factors(Position product, const Invariants& invariants) const {
  constexpr int kMostCopies = 4;
  for (int copies = 0; copies < kMostCopies && passes_on(registers_.at(product)); ++copies) {
    const Operand& source = registers_.at(product).operands[1];
    if (!is_register(source)) return false;
    const std::vector<Position> writes = reaching_writes(registers_, source.reg, product);
    if (writes.size() != 1) return false;
    product = writes[0];
  }
  const Instruction& writer = registers_.at(product);
  if (!multiplies(writer)) return false;
  for (size_t i = 1; i < writer.operands.size(); ++i) {
    const Known known = how_known(registers_, invariants, writer.operands[i], product);
    const bool is_divisor = writer.is("div") && i == 2;
    if (is_divisor ? !is_unknown_to_compiler(known) : known != Known::computed) return false;
  }
  return true;
}

bool Products::fuse_across_header(LoopId loop, const Invariants& invariants) const {
  const BlockId header = registers_.flow.loops[loop].header;
  if (crossing_[header].empty()) return false;
  const Unrolling unrolling = unrolling_of(registers_, invariants, loop);
  return std::ranges::any_of(crossing_[header], [&](RegisterId reg) {
    if (const std::vector<Position> writes = reaching_writes(registers_, reg, {header, 0});
        writes.size() == 1) {
      const Instruction& writer = registers_.at(writes[0]);
      if ((!multiplies(writer) && !passes_on(writer)) || is_needed_whole(reg, writes)) return false;
      return unrolling == Unrolling::complete || !has_computed_factors(writes[0], invariants);
    }
    const std::optional<Position> write = registers_.only_write_in(loop, reg);
    if (!write || unrolling == Unrolling::none || !only_added_within(loop, reg, 0)) return false;
    const Instruction& writer = registers_.at(*write);
    bool is_product = multiplies(writer);
    if (passes_on(writer))
      for_each_input(writer, [&](RegisterId input) { is_product |= is_product_[input]; });
    return is_product;
  });
}

// Adds the multiplications whose result `write` may pass on. Returns whether all are plain ones within
// `loop`.
bool Products::add_sources(LoopId loop, Position write, int depth, std::vector<Position>& sources) const {
  constexpr int kDeepest = 4;
  const Instruction& writer = registers_.at(write);
  if (multiplies(writer)) {
    if (std::ranges::count(sources, write) == 0) sources.push_back(write);
    return writer.is("mul") && registers_.flow.contains(loop, write.block);
  }
  if (!passes_on(writer)) return true;
  bool are_plain = true;
  for_each_source(writer, [&](const Operand& source) {
    if (source.reg == kNoRegister || !is_product_[source.reg]) return;
    for (const Position earlier : reaching_writes(registers_, source.reg, write))
      are_plain = are_plain && depth < kDeepest && add_sources(loop, earlier, depth + 1, sources);
  });
  return are_plain;
}

// A product that goes round a loop which ptxas does not unroll is needed whole, and so is not fused anywhere.
std::optional<std::vector<Position>> Products::pins_for_unrolling(LoopId loop,
                                                                  const Invariants& invariants) const {
  const Flow& flow = registers_.flow;
  const BlockId header = flow.loops[loop].header;
  const auto is_later_sum = [&](Position read) {
    return !flow.contains(loop, read.block) && is_addend(read);
  };
  std::vector<Position> carried;
  std::vector<Position> leaving;
  bool are_plain = true;
  for (const BlockId block : flow.loops[loop].blocks) {
    for (Position at{block, 0}; !registers_.is_branch(at); ++at.index) {
      for_each_result(registers_.at(at), [&](RegisterId reg) {
        if (!is_product_[reg]) return;
        const bool goes_round = std::ranges::binary_search(crossing_[header], reg) &&
                                std::ranges::count(reaching_writes(registers_, reg, {header, 0}), at) != 0;
        if (goes_round || std::ranges::any_of(registers_.reads(reg), is_later_sum))
          are_plain = are_plain && add_sources(loop, at, 0, goes_round ? carried : leaving);
      });
    }
  }
  const auto is_carried = [&](Position product) { return std::ranges::count(carried, product) != 0; };
  if (!are_plain || !std::ranges::all_of(leaving, is_carried) ||
      (!carried.empty() && unrolling_of(registers_, invariants, loop) != Unrolling::none))
    return std::nullopt;
  return carried;
}

}  // namespace hkc::ptx
