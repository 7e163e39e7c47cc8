#include <map>

#include "ptx-inject/ir/builder.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

constexpr uint64_t kConstantBankBytes = 64 * 1024;

// Read-only data that the compiler made, and for which the driver may know no name.
bool is_private_copy(const Variable& variable) {
  const std::string& name = variable.name;
  return variable.linkage == Linkage::internal && variable.relocations.empty() &&
         (name.starts_with("$str") || name.starts_with("__cudart_") || name.starts_with("__unnamed_") ||
          name.starts_with("__const_$"));
}

class Redirector {
 public:
  Redirector(Routine& routine, const std::string& table, const std::map<std::string, int64_t>& offsets)
      : routine_(routine), table_(table), offsets_(offsets) {}

  void redirect() {
    for (BlockId block = 0; block < routine_.blocks.size(); ++block) {
      if (block == routine_.entry) continue;
      for (Instruction& instruction : routine_.blocks[block].code) redirect(instruction);
    }
  }

 private:
  void redirect(Instruction& instruction) {
    for_each_operand(instruction, [&](Operand& operand) {
      if (!names_symbol(operand) || !offsets_.contains(operand.name)) return;
      if (operand.kind == Operand::Kind::address) {
        operand = at(address_of(operand.name), operand.value);
      } else if (size_of(instruction.type().value_or(Type::b8)) != sizeof(uint64_t)) {
        fail(error("takes part of the address of {}", demangle(operand.name)));
      } else if (operand.value != 0) {
        operand =
            Builder(routine_, routine_.entry).make("add.u64", {address_of(operand.name), operand.value});
      } else {
        operand = address_of(operand.name);
      }
    });
  }

  // Loaded once, on entry. ptxas reads constant memory again wherever that saves a register.
  Operand address_of(const std::string& name) {
    auto [found, is_new] = loaded_.try_emplace(name);
    if (is_new) {
      found->second = Builder(routine_, routine_.entry)
                          .make("ld.const.u64", {Operand::of_address(table_, offsets_.at(name))});
    }
    return found->second;
  }

  Routine& routine_;
  const std::string& table_;
  const std::map<std::string, int64_t>& offsets_;
  std::map<std::string, Operand> loaded_;
};

// The host copies the value from the original, with any addresses that it holds.
Constant mirror(Variable& variable) {
  variable.linkage = Linkage::visible;
  variable.relocations.clear();
  return {variable.name, variable.size()};
}

}  // namespace

void redirect_globals(Program& program, const std::string& suffix, Variants& variants) {
  const std::string table = "__hkc_addresses" + suffix;
  std::map<std::string, int64_t> offsets;
  uint64_t constant_bytes = 0;
  for (auto& [name, variable] : program.variables) {
    if (variable.space == Space::constant) constant_bytes += variable.size() + variable.alignment() - 1;
    if (is_private_copy(variable)) continue;
    if (variable.space == Space::constant) variants.constants.push_back(mirror(variable));
    if (variable.space != Space::global) continue;
    offsets[name] = static_cast<int64_t>(sizeof(uint64_t) * variants.globals.size());
    variants.globals.push_back(name);
  }
  if (offsets.empty()) return;
  if (constant_bytes + sizeof(uint64_t) * offsets.size() > kConstantBankBytes)
    fail(error("leaves no constant memory for the addresses of its __device__ variables"));

  for_each_routine(program, [&](Routine& routine) { Redirector(routine, table, offsets).redirect(); });
  for (const std::string& name : variants.globals) program.variables.erase(name);
  variants.address_table = table;
  program.variables[table] = {.name = table,
                              .space = Space::constant,
                              .linkage = Linkage::visible,
                              .type = Type::u64,
                              .align = sizeof(uint64_t),
                              .dimensions = {offsets.size()}};
}

}  // namespace hkc::ptx
