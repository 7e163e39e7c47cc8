#include <algorithm>
#include <set>
#include <unordered_set>

#include "ptx-inject/analysis/control/flow.h"
#include "ptx-inject/ir/split_blocks.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

constexpr size_t kDeepestCalls = 200;

class Extractor {
 public:
  explicit Extractor(const Module& module) : module_(module) {}

  Program extract(const Function& kernel) {
    if (module_.address_size != 64) reject(error("uses 32-bit addresses"));
    program_.kernel = take(kernel);
    // A function in a cycle of calls was finished before the others of its cycle.
    Traits of_cycles = 0;
    for (const auto& [name, callee] : program_.callees)
      if (callee.traits & kRecursive) of_cycles |= callee.traits;
    for_each_routine(program_, [&](Routine& routine) {
      if (routine.traits & kRecursive) routine.traits |= of_cycles;
    });
    return std::move(program_);
  }

 private:
  // Extraction goes on, to learn whether the kernel loops. Code that can't be seen is taken to loop.
  Traits reject(Error reason) {
    if (!program_.unsupported) program_.unsupported = std::move(reason);
    return 0;
  }

  Routine take(const Function& function) {
    if (callers_.size() > kDeepestCalls) fail(error("nests calls more than {} deep", kDeepestCalls));
    callers_.insert(function.name);
    Routine routine = split_blocks(function);
    if (!is_math_helper(function.name) && Flow(routine).has_cycle()) routine.traits |= kHasLoop;
    const std::unordered_set<std::string_view> own = own_names(function, routine.traits);
    for_each_instruction(routine, [&](Instruction& instruction) {
      if (instruction.any(kCall)) {
        routine.traits |= take_callee(instruction);
        return;
      }
      for_each_operand(instruction, [&](const Operand& operand) {
        if (names_symbol(operand) && !own.contains(operand.name))
          routine.traits |= take_variable(operand.name);
      });
    });
    callers_.erase(function.name);
    return routine;
  }

  std::unordered_set<std::string_view> own_names(const Function& function, Traits& traits) {
    std::unordered_set<std::string_view> names;
    for (const auto* list : {&function.results, &function.parameters, &function.variables}) {
      for (const Variable& variable : *list) {
        if (variable.space == Space::global || variable.space == Space::constant || is_opaque(variable.type))
          reject(error("declares {} inside a function, where the host cannot find it", variable.name));
        if (variable.space == Space::shared) traits |= kNamesShared;
        names.insert(variable.name);
      }
    }
    return names;
  }

  Traits take_callee(Instruction& call) {
    const Operand* target = parts_of_call(call).callee;
    if (!target || target->kind != Operand::Kind::symbol)
      return reject(error("calls through a function pointer (PTX line {})", call.line)) | kHasLoop;
    std::string& name = call.operands[target - call.operands.data()].name;
    for (const Alias& alias : module_.aliases)
      if (alias.name == name) name = alias.target;
    if (callers_.contains(name)) return kRecursive | kHasLoop;
    if (const auto found = program_.callees.find(name); found != program_.callees.end())
      return found->second.traits;

    const Function* function = module_.find_function(name);
    if (function && function->defined && !function->is_kernel)
      return program_.callees.emplace(name, take(*function)).first->second.traits;
    if (!function || !is_system_call(name))
      return reject(error("calls {}, which is tied to the module that the program loaded", demangle(name))) |
             kHasLoop;
    program_.system_calls[name] = function;
    return 0;
  }

  Traits take_variable(const std::string& name) {
    auto found = program_.variables.find(name);
    if (found == program_.variables.end()) {
      const Variable* variable = module_.find_variable(name);
      if (!variable) return reject(error("takes the address of the function {}", demangle(name)));
      if (is_opaque(variable->type))
        reject(error("uses the texture or surface reference {}", demangle(name)));
      if (std::ranges::any_of(variable->relocations, [&](const Relocation& r) { return is_foreign(r); }))
        reject(error("uses {}, which holds an address within the module that the program loaded",
                     demangle(name)));
      found = program_.variables.emplace(name, *variable).first;
    }
    return found->second.space == Space::shared ? kNamesShared : Traits{0};
  }

  // An offset into constant memory would mean something else to a variant.
  bool is_foreign(const Relocation& relocation) const {
    const Variable* target = module_.find_variable(relocation.symbol);
    return target && target->space != Space::global && !relocation.generic;
  }

  const Module& module_;
  Program program_;
  std::set<std::string> callers_;
};

}  // namespace

Program extract_kernel(const Module& module, const Function& kernel) {
  return Extractor(module).extract(kernel);
}

}  // namespace hkc::ptx
