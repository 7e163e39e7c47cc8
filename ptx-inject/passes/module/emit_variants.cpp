#include "ptx-inject/ir/linearize.h"
#include "ptx-inject/passes/passes.h"

// Each kernel gets its own copies of its callees, since they read its own table of addresses.
namespace hkc::ptx {
namespace {

void emit_routine(Routine routine, const std::string& suffix, Module& output) {
  for_each_instruction(routine, [&](Instruction& call) {
    if (!call.any(kCall)) return;
    for (Operand& operand : call.operands)
      if (operand.kind == Operand::Kind::symbol && !is_system_call(operand.name)) operand.name += suffix;
  });
  output.functions.push_back(linearize(std::move(routine)));
}

}  // namespace

void emit_variants(Program program, std::vector<Routine> entries, const std::string& suffix, Module& output) {
  for (auto& [name, variable] : program.variables)
    if (!output.find_variable(name)) output.variables.push_back(std::move(variable));
  for (const auto& [name, function] : program.system_calls)
    if (!output.find_function(name)) output.functions.push_back(*function);
  for (auto& [name, callee] : program.callees) {
    callee.head.name += suffix;
    emit_routine(std::move(callee), suffix, output);
  }
  for (Routine& entry : entries) emit_routine(std::move(entry), suffix, output);
}

}  // namespace hkc::ptx
