#include "ptx-inject/analysis/threads/accesses.h"

#include <algorithm>
#include <set>

namespace hkc::ptx {
namespace {

// An address, as a constant offset from a variable or else from a register.
struct BaseAndOffset {
  std::string_view variable;
  RegisterId reg = kNoRegister;
  int64_t offset = 0;
};

BaseAndOffset split_address(const Registers& registers, const Instruction& access) {
  constexpr int kMostSteps = 32;
  const Operand* base = &address_operand(access);
  int64_t offset = 0;
  for (int steps = 0; base->reg != kNoRegister && steps < kMostSteps; ++steps) {
    const Instruction* write = registers.only_write(base->reg);
    if (!write) break;
    const bool adds = write->is("add") && write->operands.size() == 3;
    const std::optional<int64_t> literal = adds ? registers.constant(write->operands[2]) : std::nullopt;
    if (!literal && !write->is("mov") && !write->is("cvta")) break;
    offset += base->value + literal.value_or(0);
    base = &write->operands.at(1);
  }
  return {base->name, base->reg, offset + base->value};
}

int64_t bytes_accessed(const Instruction& access) {
  const size_t lanes = std::max<size_t>(access.operands.at(access.has_result() ? 0 : 1).elements.size(), 1);
  return static_cast<int64_t>(lanes * size_of(access.type().value_or(Type::b128)));
}

// Where a pointer comes from: a variable's name, with no offset; or the place from which it was loaded.
using PointerSource = std::pair<std::string_view, std::optional<int64_t>>;

std::set<PointerSource> sources_of_address(const Registers& registers, const Instruction& access) {
  std::set<PointerSource> sources;
  std::unordered_set<RegisterId> seen;
  for (std::vector<const Operand*> work{&address_operand(access)}; !work.empty();) {
    const Operand& operand = *work.back();
    work.pop_back();
    if (names_symbol(operand)) sources.emplace(operand.name, std::nullopt);
    if (operand.reg == kNoRegister || !seen.insert(operand.reg).second) continue;
    for (const Position at : registers.writes(operand.reg)) {
      const Instruction& write = registers.at(at);
      if (write.is("ld")) {
        const BaseAndOffset place = split_address(registers, write);
        sources.emplace(place.variable, place.offset);
      } else if (write.is("mad")) {
        work.push_back(&write.operands.back());
      } else if (write.any(kPure) && !write.is("mul") && !write.is("shl") && !write.is("cvt")) {
        for (size_t i = 1; i < write.operands.size(); ++i) work.push_back(&write.operands[i]);
      }
    }
  }
  return sources;
}

}  // namespace

bool is_atomic(const Instruction& instruction) { return instruction.is("atom") || instruction.is("red"); }

bool is_store(const Instruction& instruction) { return instruction.is("st") || is_atomic(instruction); }

const Operand& address_operand(const Instruction& access) {
  return access.operands[access.has_result() ? 1 : 0];
}

std::optional<Space> Accesses::space_of(const Instruction& access) const {
  if (access.space()) return access.space();
  const RegisterId base = address_operand(access).reg;
  const Origin origin = base == kNoRegister ? Origin{Origin::Kind::unknown} : pointers_.of(base);
  if (origin.kind == Origin::Kind::unknown) return std::nullopt;
  return origin.variable ? origin.variable->space : Space::global;
}

// The only variable that `access` can reach through its register; null if that is not known.
const Variable* Accesses::variable_of(const Instruction& access) const {
  const RegisterId base = address_operand(access).reg;
  const Variable* variable = base == kNoRegister ? nullptr : pointers_.of(base).variable;
  return variable && !pointers_.mixed.contains(variable->space) && !is_dynamic_shared(*variable) ? variable
                                                                                                 : nullptr;
}

bool Accesses::may_feed(const Instruction& store, const Instruction& load) const {
  const std::optional<Space> space = space_of(load);
  if (!space || space == Space::global || space_of(store).value_or(*space) != space) return false;
  const auto name_of = [&](const Instruction& access) {
    const Variable* variable = variable_of(access);
    return variable ? std::string_view(variable->name) : split_address(registers_, access).variable;
  };
  if (name_of(store).empty() || name_of(load).empty()) return true;
  // All names of dynamic shared memory stand for the same bytes.
  const auto is_dynamic = [&](const Instruction& access) {
    const Variable* variable = program_.find_variable(std::string(name_of(access)));
    return variable && is_dynamic_shared(*variable);
  };
  if (name_of(store) != name_of(load)) return is_dynamic(store) && is_dynamic(load);
  return split_address(registers_, load).variable.empty() || overlap(store, load).value_or(true);
}

std::optional<bool> Accesses::overlap(const Instruction& a, const Instruction& b) const {
  const BaseAndOffset first = split_address(registers_, a);
  const BaseAndOffset second = split_address(registers_, b);
  if (first.variable != second.variable || first.reg != second.reg) return std::nullopt;
  return first.offset < second.offset + bytes_accessed(b) && second.offset < first.offset + bytes_accessed(a);
}

bool Accesses::may_meet(const Instruction& a, const Instruction& b) const {
  if (const std::optional<bool> known = overlap(a, b)) return *known;
  const std::set<PointerSource> first = sources_of_address(registers_, a);
  const std::set<PointerSource> second = sources_of_address(registers_, b);
  return first.empty() || second.empty() || std::ranges::find_first_of(first, second) != first.end();
}

}  // namespace hkc::ptx
