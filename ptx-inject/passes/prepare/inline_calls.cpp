#include <algorithm>
#include <set>
#include <unordered_map>

#include "ptx-inject/analysis/values/products.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/passes/prepare/promote_parameters.h"

namespace hkc::ptx {
namespace {

// Inlining can multiply the size of a kernel; it may add this many instructions.
constexpr size_t kMostGrowth = 100'000;

// Calls `visit` with each instruction whose result may be, as it stands, an argument or a result of a call.
template <class AnyRoutine, class Visit>
void for_each_passed(AnyRoutine& routine, Visit&& visit) {
  std::vector<bool> passed(routine.head.registers.size());
  for (auto block = routine.blocks.rbegin(); block != routine.blocks.rend(); ++block) {
    for (auto it = block->code.rbegin(); it != block->code.rend(); ++it) {
      bool feeds = it->is("st") && it->space() == Space::param;
      for_each_result(*it, [&](RegisterId reg) { feeds |= passed[reg]; });
      if (!feeds) continue;
      visit(*it);
      if (it->is("st") || passes_on(*it)) for_each_input(*it, [&](RegisterId reg) { passed[reg] = true; });
    }
  }
}

// ptxas does not fuse a product with a sum on the other side of a call, and must not start to.
void pin_passed_products(Routine& routine) {
  for_each_passed(routine, [](Instruction& instruction) {
    if (is_contractible(instruction, "mul")) round_to_nearest(instruction);
  });
}

// A quotient can't be pinned, so the call has to stay. That is moot if no sum is free to fuse.
bool may_fuse_passed_quotient(const Program& program) {
  bool passes = false;
  bool adds = false;
  for_each_routine(program, [&](const Routine& routine) {
    if (is_math_helper(routine.head.name)) return;
    for_each_passed(routine, [&](const Instruction& instruction) { passes |= ends_in_product(instruction); });
    for_each_instruction(routine, [&](const Instruction& instruction) {
      adds |= is_contractible(instruction, "add") || is_contractible(instruction, "sub");
    });
  });
  return passes && adds;
}

bool binds(const std::vector<Variable>& formals, const Operand* actuals) {
  const auto is_symbol = [](const Operand& actual) { return actual.kind == Operand::Kind::symbol; };
  const auto is_in_memory = [](const Variable& formal) { return formal.space == Space::param; };
  if (!actuals) return formals.empty();
  return actuals->elements.size() == formals.size() && std::ranges::all_of(actuals->elements, is_symbol) &&
         std::ranges::all_of(formals, is_in_memory);
}

class Inliner {
 public:
  Inliner(Program& program, Traits wanted) : program_(program), wanted_(wanted) {}

  void run() {
    Routine& kernel = program_.kernel;
    bool any = false;
    for_each_instruction(kernel,
                         [&](const Instruction& instruction) { any |= chosen(instruction) != nullptr; });
    if (!any || may_fuse_passed_quotient(program_)) return;
    for_each_routine(program_, pin_passed_products);
    out_ = {.head = kernel.head, .traits = kernel.traits};
    append(kernel, {});
    promote_parameters(out_, promoted_);
    kernel = std::move(out_);
    drop_uncalled();
  }

 private:
  // One copy of a routine.
  struct Instance {
    RegisterId first_register = 0;
    std::unordered_map<std::string, std::string> names;
    bool is_callee = false;
  };

  const Routine* chosen(const Instruction& call) const {
    const Routine* callee = call.any(kCall) && !call.guard ? program_.callee_of(call) : nullptr;
    if (!callee || growth_ > kMostGrowth) return nullptr;
    if (wanted_ != kEveryCall && !(callee->traits & wanted_)) return nullptr;
    if ((callee->traits & kRecursive) || is_math_helper(callee->head.name)) return nullptr;
    const CallParts parts = parts_of_call(call);
    const bool fits =
        binds(callee->head.results, parts.results) && binds(callee->head.parameters, parts.arguments);
    return fits ? callee : nullptr;
  }

  // Copies `routine` to the end of the kernel, and returns the blocks that return from it.
  std::vector<BlockId> append(const Routine& routine, const Instance& instance) {
    std::vector<BlockId> first;
    std::vector<BlockId> last;
    std::vector<BlockId> returns;
    for (const Block& block : routine.blocks) {
      first.push_back(out_.append_block());
      for (const Instruction& instruction : block.code) {
        if (instance.is_callee && instruction.is("ret")) {
          returns.push_back(current());
        } else {
          add(renamed(instruction, instance));
        }
      }
      last.push_back(current());
      if (instance.is_callee) growth_ += block.code.size();
    }
    for (size_t i = 0; i < routine.blocks.size(); ++i) {
      const Block& from = routine.blocks[i];
      Block& to = out_.blocks[last[i]];
      to.taken = from.taken;
      to.next = from.next;
      to.table = from.table;
      to.uniform_branch = from.uniform_branch;
      if (from.condition)
        to.condition = {from.condition.reg + instance.first_register, from.condition.negated};
      if (from.index != kNoRegister) to.index = from.index + instance.first_register;
      for_each_edge(to, [&](BlockId& target) { target = first[target]; });
    }
    return returns;
  }

  static Instruction renamed(Instruction instruction, const Instance& instance) {
    if (!instance.is_callee) return instruction;
    // A function that takes the address of its parameter gets a local address.
    if (instruction.is("ld") && instruction.space() == Space::param &&
        instruction.operands.back().name.empty())
      access_as_local(instruction);
    if (instruction.guard) instruction.guard.reg += instance.first_register;
    for_each_operand(instruction, [&](Operand& operand) {
      if (operand.reg != kNoRegister) operand.reg += instance.first_register;
      if (!names_symbol(operand)) return;
      if (const auto found = instance.names.find(operand.name); found != instance.names.end())
        operand.name = found->second;
    });
    return instruction;
  }

  void add(Instruction instruction) {
    const Routine* callee = chosen(instruction);
    if (!callee) {
      out_.blocks.back().code.push_back(std::move(instruction));
      return;
    }
    out_.blocks.back().next = current() + 1;
    const std::vector<BlockId> returns =
        append(*callee, instantiate(callee->head, parts_of_call(instruction)));
    const BlockId after = out_.append_block();
    for (const BlockId block : returns) out_.blocks[block].next = after;
  }

  Instance instantiate(const Function& callee, const CallParts& call) {
    std::vector<Register>& registers = out_.head.registers;
    Instance instance{.first_register = static_cast<RegisterId>(registers.size()), .is_callee = true};
    registers.insert(registers.end(), callee.registers.begin(), callee.registers.end());
    for (const auto& [formals, actuals] :
         {std::pair(&callee.results, call.results), std::pair(&callee.parameters, call.arguments)}) {
      for (size_t i = 0; i < formals->size(); ++i) {
        instance.names[(*formals)[i].name] = actuals->elements[i].name;
        promoted_.insert(actuals->elements[i].name);
      }
    }
    // All copies of a callee share its shared and local variables: they never run within each other.
    for (const Variable& variable : callee.variables) {
      std::string name =
          variable.space == Space::param
              ? fmt::format("__hkc_param_{}_{}", instance.first_register, declared_.size())
              : fmt::format("{}${}", callee.name, variable.name.substr(variable.name[0] == '%'));
      if (declared_.insert(name).second) {
        out_.head.variables.push_back(variable);
        out_.head.variables.back().name = name;
      }
      if (variable.space == Space::shared) moved_shared_.insert(callee.name);
      instance.names[variable.name] = std::move(name);
    }
    return instance;
  }

  void drop_uncalled() {
    std::map<std::string, Routine> called;
    std::vector<const Routine*> work{&program_.kernel};
    while (!work.empty()) {
      const Routine* caller = work.back();
      work.pop_back();
      for_each_instruction(*caller, [&](const Instruction& instruction) {
        if (!instruction.any(kCall)) return;
        const std::string& name = parts_of_call(instruction).callee->name;
        if (auto node = program_.callees.extract(name))
          work.push_back(&called.insert(std::move(node)).position->second);
      });
    }
    program_.callees = std::move(called);
    for (const std::string& name : moved_shared_)
      if (program_.callees.contains(name))
        fail(error("{} has shared memory, and can be inlined at only some of its calls", demangle(name)));
  }

  BlockId current() const { return static_cast<BlockId>(out_.blocks.size() - 1); }

  Program& program_;
  Traits wanted_;
  Routine out_;
  size_t growth_ = 0;
  std::set<std::string> declared_;
  std::set<std::string> promoted_;
  std::set<std::string> moved_shared_;  // Callees whose shared variables the kernel now has.
};

}  // namespace

void inline_calls(Program& program, Traits wanted) { Inliner(program, wanted).run(); }

}  // namespace hkc::ptx
