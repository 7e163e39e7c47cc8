#include "ptx-inject/ir/instruction.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_map>

namespace hkc::ptx {
namespace {

using Names = std::initializer_list<std::string_view>;

std::unordered_map<std::string_view, Traits> make_opcode_table() {
  std::unordered_map<std::string_view, Traits> table;
  const auto add = [&](Traits traits, Names opcodes) {
    for (const std::string_view opcode : opcodes) table[opcode] = traits;
  };
  // clang-format off
  add(kPure, {"abs", "add", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot", "copysign", "cos",
              "createpolicy", "cvt", "cvta", "div", "dp2a", "dp4a", "ex2", "fma", "fns", "isspacep", "lg2",
              "lop3", "mad", "mad24", "max", "min", "mov", "mul", "mul24", "neg", "not", "or", "popc", "prmt",
              "rcp", "rem", "rsqrt", "sad", "selp", "set", "setp", "shf", "shl", "shr", "sin", "slct", "sqrt",
              "sub", "szext", "tanh", "testp", "xor",
              "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd", "vadd2", "vadd4", "vavrg2", "vavrg4", "vmad",
              "vmax", "vmax2", "vmax4", "vmin", "vmin2", "vmin4", "vset", "vset2", "vset4", "vshl", "vshr",
              "vsub", "vsub2", "vsub4"});
  add(0, {"addc", "subc", "madc", "activemask", "istypep", "ldu", "suq", "tex", "tld4", "txq"});
  add(kNoResult, {"applypriority", "bra", "brkpt", "brx", "discard", "griddepcontrol", "pmevent",
                  "prefetch", "prefetchu", "ret", "st", "sust", "trap"});
  // clang-format on
  add(kNoResult | kExits, {"exit"});
  add(kLoads, {"ld", "suld"});
  add(kLoads | kSignals, {"atom", "multimem"});
  add(kNoResult | kSignals, {"fence", "membar", "nanosleep", "red", "sured"});
  add(kBarrier, {"bar", "barrier"});
  add(kCollective, {"elect", "match", "redux", "shfl", "vote"});
  add(kCollective | kMatrix, {"ldmatrix", "mma", "movmatrix", "stmatrix", "wmma"});
  add(kAsyncCopy | kNoResult, {"cp"});
  add(kUnsaveable, {"alloca", "mbarrier", "stacksave", "tcgen05", "wgmma"});
  add(kUnsaveable | kNoResult, {"setmaxnreg", "stackrestore", "tensormap"});
  add(kCall, {"call"});
  return table;
}

bool has_any(const Statement& statement, Names modifiers) {
  return std::ranges::any_of(modifiers, [&](std::string_view modifier) { return statement.has(modifier); });
}

bool starts_with_any(std::string_view name, Names prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

Traits barrier_traits(const Statement& barrier) {
  if (barrier.has("warp")) return kCollective | kNoResult;
  if (barrier.has("cluster")) return kWholeGrid;
  const bool reduces = barrier.has("red");
  const Traits result = reduces ? Traits{0} : kNoResult;
  const size_t operands_without_count = reduces ? 3 : 1;
  if (barrier.has("arrive") || barrier.operands.size() != operands_without_count ||
      barrier.operands[reduces ? 1 : 0] != Operand::of_integer(0))
    return result | kUnsaveable;
  return result | kBarrier | (barrier.name == "bar" || barrier.has("aligned") ? kAligned : Traits{0});
}

Traits access_traits(const Statement& access, Traits traits) {
  const std::optional<Space> space = access.space();
  if (space == Space::param || space == Space::constant || access.has("nc")) return traits & ~kLoads;
  if (has_any(access, {"async", "bulk"})) return traits | kUnsaveable;
  const bool is_volatile = access.has("volatile");
  if ((traits & kLoads) && (is_volatile || has_any(access, {"relaxed", "acquire", "mmio", "cv", "cg"})))
    traits |= kSignals;
  // Builder from before __syncwarp passes values between lanes through volatile shared memory.
  if (is_volatile && (!space || space == Space::shared)) traits |= kCollective;
  if (space == Space::shared && (traits & kSignals)) traits ^= kSignals | kSignalsInCta;
  return traits;
}

bool names_grid_workspace(std::string_view name) { return name == "%envreg1" || name == "%envreg2"; }

Traits special_traits(std::string_view name) {
  if (starts_with_any(name, {"%ctaid.", "%nctaid."})) return kGridPosition;
  if (names_grid_workspace(name)) return kGridWorkspace;
  if (is_stable_special(name)) return 0;
  if (name.starts_with("%clock")) return kClock;
  if (name.starts_with("%globaltimer")) return kTimer;
  if (starts_with_any(name, {"%smid", "%nsmid", "%warpid", "%nwarpid", "%pm"})) return kUnsaveable;
  return kWholeGrid;
}

Traits traits_of(const Statement& statement) {
  static const auto opcodes = make_opcode_table();
  if (!statement.is_instruction()) return 0;
  const auto found = opcodes.find(statement.name);
  if (found == opcodes.end()) return kWholeGrid;
  Traits traits = found->second;
  if (traits & kPure) {
    if (statement.has("cc")) traits = 0;
    if (statement.is("cvta") && statement.space() == Space::constant) traits |= kGenericConstant;
  } else if (traits & kBarrier) {
    traits = barrier_traits(statement);
  } else if (traits & kAsyncCopy) {
    if (has_any(statement, {"bulk", "mbarrier"})) traits = kUnsaveable | kNoResult;
  } else if (statement.is("ld") || statement.is("st") || statement.is("atom") || statement.is("red")) {
    traits = access_traits(statement, traits);
  }
  for (const Operand& outer : statement.operands) {
    walk(outer, [&](const Operand& operand) {
      if (operand.kind == Operand::Kind::special) traits |= special_traits(operand.name);
      if (operand.component >= 0) traits |= kUnsaveable;
    });
  }
  return traits;
}

}  // namespace

Instruction::Instruction(Statement statement) : Statement(std::move(statement)), traits(traits_of(*this)) {}

bool Instruction::has_result() const {
  using Kind = Operand::Kind;
  if (operands.empty() || any(kNoResult)) return false;
  const Kind first = operands[0].kind;
  if (any(kCall)) return first == Kind::list;
  return first == Kind::reg || first == Kind::vector || first == Kind::pair;
}

bool is_well_formed(const Instruction& instruction) {
  using Kind = Operand::Kind;
  const std::vector<Operand>& operands = instruction.operands;
  const auto is_target = [&](size_t i) {
    if (i >= operands.size()) return false;
    const auto is_scalar = [](const Operand& part) {
      return part.kind == Kind::reg || part.kind == Kind::sink;
    };
    const bool has_parts = operands[i].kind == Kind::vector || operands[i].kind == Kind::pair;
    return has_parts ? std::ranges::all_of(operands[i].elements, is_scalar) : is_scalar(operands[i]);
  };
  const auto is_address = [&](size_t i) { return i < operands.size() && operands[i].kind == Kind::address; };
  if (instruction.is("ld") || instruction.is("atom")) return is_target(0) && is_address(1);
  if (instruction.is("st") || instruction.is("red")) return is_address(0) && operands.size() >= 2;
  if (!instruction.any(kPure)) return true;
  return is_target(0) && (operands.size() >= 2 || instruction.is("createpolicy"));
}

bool names_symbol(const Operand& operand) {
  return operand.kind == Operand::Kind::symbol ||
         (operand.kind == Operand::Kind::address && !operand.name.empty());
}

bool is_register(const Operand& operand) {
  return operand.kind == Operand::Kind::reg && !operand.negated && operand.component < 0;
}

CallParts parts_of_call(const Statement& call) {
  CallParts parts;
  for (const Operand& operand : call.operands) {
    if (operand.kind == Operand::Kind::list) {
      (parts.callee ? parts.arguments : parts.results) = &operand;
    } else if (!parts.callee) {
      parts.callee = &operand;
    }
  }
  return parts;
}

bool is_system_call(std::string_view function) { return function == "vprintf" || function == "__assertfail"; }

bool is_math_helper(std::string_view function) {
  return starts_with_any(function, {"__internal_", "__cuda_sm"});
}

bool is_uniform_special(std::string_view name) {
  return starts_with_any(name, {"%ntid.", "%ctaid.", "%nctaid.", "%dynamic_smem_size"}) ||
         names_grid_workspace(name);
}

bool is_stable_special(std::string_view name) {
  return is_uniform_special(name) || starts_with_any(name, {"%tid.", "%laneid", "%lanemask_"});
}

bool is_floating(const Statement& statement) {
  return std::ranges::any_of(statement.modifiers, [](std::string_view modifier) {
    return starts_with_any(modifier, {"f16", "f32", "f64", "bf16", "tf32"});
  });
}

bool is_contractible(const Statement& statement, std::string_view opcode) {
  return statement.is(opcode) && is_floating(statement) && !has_any(statement, {"rn", "rz", "rm", "rp"});
}

void round_to_nearest(Statement& statement) { statement.modifiers.insert(statement.modifiers.begin(), "rn"); }

void access_as_local(Instruction& access) {
  for (std::string& modifier : access.modifiers)
    if (space_named(modifier) == Space::param) modifier = "local";
  access.traits = traits_of(access);
}

const Operand* member_mask(const Instruction& instruction) {
  const bool has_mask = instruction.any(kCollective) && !instruction.any(kMatrix) && instruction.has("sync");
  return has_mask && !instruction.operands.empty() ? &instruction.operands.back() : nullptr;
}

}  // namespace hkc::ptx
