#include "ptx-inject/parse/rename.h"

#include "src/base/format.h"

namespace hkc::ptx {
namespace {

template <class Visit>
void for_each_local_name(Function& function, Visit&& visit) {
  for (auto* group : {&function.results, &function.parameters, &function.variables}) {
    for (Variable& variable : *group) visit(variable.name);
  }
  for (Prototype& prototype : function.prototypes) visit(prototype.name);
  for (TargetList& list : function.target_lists) visit(list.name);
  for (Statement& statement : function.body) {
    if (statement.is_label()) visit(statement.name);
  }
}

void rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

void rename_uses(std::vector<Variable>& variables, const Renames& renames) {
  for (Variable& variable : variables) {
    for (Relocation& relocation : variable.relocations) rename(relocation.symbol, renames);
  }
}

void rename_uses(Function& function, const Renames& renames) {
  rename_uses(function.variables, renames);
  for (TargetList& list : function.target_lists) {
    for (std::string& target : list.targets) rename(target, renames);
  }
  const auto rename_operand = [&](Operand& operand) {
    const bool names_something = operand.kind != Operand::Kind::reg && !operand.name.empty();
    if (names_something) rename(operand.name, renames);
  };
  for (Statement& statement : function.body) {
    for (Operand& operand : statement.operands) walk(operand, rename_operand);
  }
}

}  // namespace

void rename_symbols(Module& module, const Renames& renames) {
  if (renames.empty()) return;
  for (Variable& variable : module.variables) rename(variable.name, renames);
  rename_uses(module.variables, renames);
  for (Function& function : module.functions) {
    rename(function.name, renames);
    rename_uses(function, renames);
  }
  for (Alias& alias : module.aliases) {
    rename(alias.name, renames);
    rename(alias.target, renames);
  }
}

SymbolNames symbols_of(const Module& module) {
  SymbolNames symbols;
  for (const Variable& variable : module.variables) symbols.insert(variable.name);
  for (const Function& function : module.functions) symbols.insert(function.name);
  return symbols;
}

void rename_shadowing_locals(Function& function, const SymbolNames& symbols) {
  std::vector<std::string> clashes;
  for_each_local_name(function, [&](const std::string& name) {
    if (symbols.contains(name)) clashes.push_back(name);
  });
  if (clashes.empty()) return;

  std::unordered_set<std::string> taken;
  for_each_local_name(function, [&](const std::string& name) { taken.insert(name); });
  Renames renames;
  uint64_t counter = 0;
  for (const std::string& name : clashes) {
    std::string& fresh = renames[name];
    do fresh = fmt::format("{}${}", name, ++counter);
    while (symbols.contains(fresh) || taken.contains(fresh));
  }
  for_each_local_name(function, [&](std::string& name) { rename(name, renames); });
  rename_uses(function, renames);
}

void rename_shadowing_locals(Module& module) {
  const SymbolNames symbols = symbols_of(module);
  for (Function& function : module.functions) rename_shadowing_locals(function, symbols);
}

}  // namespace hkc::ptx
