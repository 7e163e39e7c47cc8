// A PTX module as plain values, for rewriters and interpreters alike.
//
// The parser resolves what is only syntax. `{ }` scopes are gone: within a function every label and variable
// has a name of its own, which no module-level symbol has. Registers are dense ids, constant expressions are
// folded, and a symbol's declarations are merged with its definition. Opcodes and modifiers are not checked,
// so instructions that nobody here understands go through unchanged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hkc::ptx {

// clang-format off
enum class Type : uint8_t {
  pred,
  b8, b16, b32, b64, b128,
  u8, u16, u32, u64,
  s8, s16, s32, s64,
  f16, f16x2, bf16, bf16x2, tf32, f32, f64,
  texref, samplerref, surfref,
};
// clang-format on

// Names have no leading dot, here and in all that follows.
std::optional<Type> type_named(std::string_view name);
std::string_view name_of(Type type);
uint32_t size_of(Type type);  // In bytes: 1 for pred, 8 for the opaque types.
bool is_float(Type type);
bool is_signed(Type type);  // s8 to s64.
bool is_opaque(Type type);  // texref, samplerref, surfref.

enum class Space : uint8_t { reg, global, constant, shared, local, param, tex };

// Ignores a sub-qualifier: "shared::cta" and "shared::cluster" are both Space::shared.
std::optional<Space> space_named(std::string_view name);
std::string_view name_of(Space space);

enum class Linkage : uint8_t { internal, visible, external, weak, common };

// An index into Function::registers.
using RegisterId = uint32_t;
inline constexpr RegisterId kNoRegister = ~RegisterId{0};

struct Register {
  Type type = Type::b32;
  uint8_t lanes = 1;  // 2 or 4 for a vector register.
  std::string name;   // As in the source, for messages only: the printer numbers registers afresh.
};

struct Operand {
  enum class Kind : uint8_t {
    reg,      // `reg`, `component`, `negated`; `name` is a video instruction's selector ("b0", "h10").
    special,  // `name`, whole: "%tid.x", "%laneid". May be `negated`.
    integer,  // `value`. WARP_SZ is 32.
    f32,      // `value` holds the bits of a 0f literal.
    f64,      // `value` holds the bits of a 0d or decimal literal, even in a .f32 instruction.
    symbol,   // `name` + `value`: a variable, parameter, function, prototype or target list.
    label,    // `name`, a label of this function.
    address,  // [`reg` + `value`], [`name` + `value`] or [`value`].
    vector,   // {`elements`}
    pair,     // `elements`[0] | `elements`[1]
    list,     // (`elements`): a call's results or arguments.
    indexed,  // [`elements`]: a texture, surface or tensor map, then perhaps a sampler, then coordinates.
    sink,     // _
  };

  Kind kind = Kind::sink;
  bool negated = false;   // !p, or -r in vmad.
  int8_t component = -1;  // 0 to 3 for .x to .w of a vector register.
  bool unified = false;   // [address].unified
  RegisterId reg = kNoRegister;
  int64_t value = 0;
  std::string name;
  std::vector<Operand> elements;

  bool operator==(const Operand&) const = default;

  static Operand of_register(RegisterId id, bool negated = false);
  static Operand of_special(std::string name);
  static Operand of_integer(int64_t value);
  static Operand of_symbol(std::string name, int64_t offset = 0);
  static Operand of_label(std::string name);
  static Operand of_address(RegisterId base, int64_t offset = 0);
  static Operand of_address(std::string symbol, int64_t offset = 0);
  static Operand of_elements(Kind kind, std::vector<Operand> elements);
};

// Calls `visit` on `operand` (const or not) and on all that it holds.
template <class AnyOperand, class Visit>
void walk(AnyOperand& operand, Visit&& visit) {
  visit(operand);
  for (auto& element : operand.elements) walk(element, visit);
}

// @p or @!p.
struct Guard {
  RegisterId reg = kNoRegister;
  bool negated = false;

  explicit operator bool() const { return reg != kNoRegister; }
  bool operator==(const Guard&) const = default;
};

// A call's operands are: [list of results,] callee [, list of arguments] [, prototype or target list].
struct Statement {
  enum class Kind : uint8_t { instruction, label, pragma };

  Kind kind = Kind::instruction;
  Guard guard;
  uint32_t line = 0;  // In the PTX text, from 1.
  uint32_t loc = 0;   // If not 0, Function::locs[loc - 1] comes just before this.
  uint32_t mark = 0;  // If not 0, it is printed in a comment, so that tools can trace this through rewriting.
  // The opcode ("ld"), the label, or the pragma's strings with their quotes ("\"nounroll\"").
  std::string name;
  std::vector<std::string> modifiers;  // In order: {"global", "L1::no_allocate", "v2", "f32"}.
  std::vector<Operand> operands;

  bool is_instruction() const { return kind == Kind::instruction; }
  bool is_label() const { return kind == Kind::label; }
  bool is(std::string_view opcode) const { return is_instruction() && name == opcode; }
  bool has(std::string_view modifier) const;
  // The first modifier that names a state space; none for generic addressing.
  std::optional<Space> space() const;
  // The modifier that names a Type, counting from 0: a cvt has two.
  std::optional<Type> type(unsigned index = 0) const;
  std::string mnemonic() const;  // "ld.global.f32"

  static Statement instruction(std::string_view mnemonic, std::vector<Operand> operands = {},
                               Guard guard = {});
  static Statement label(std::string name);
};

// A place in a variable's first value that holds an address, or one byte of it.
struct Relocation {
  uint64_t offset = 0;  // In Variable::bytes, which is zero there.
  std::string symbol;   // A variable or a function.
  int64_t addend = 0;
  bool generic = false;  // generic(symbol), rather than its address within its own space.
  int8_t byte = -1;  // 0xff00(symbol) is byte 1 of the address; -1 is all of it. Either fills one element.
};

struct Variable {
  std::string name;
  Space space = Space::global;
  Linkage linkage = Linkage::internal;
  Type type = Type::b8;
  uint8_t lanes = 1;
  uint32_t align = 0;                // As declared, or 0; see alignment().
  std::vector<uint64_t> dimensions;  // Empty for a scalar. `[]` with no initialiser is 0.
  bool initialised = false;
  std::string bytes;                    // The start of the first value, little-endian. The rest is zero.
  std::vector<Relocation> relocations;  // By offset.
  std::string opaque_initialiser;       // Of an opaque type, with its braces.
  std::string attribute;                // What .attribute(...) holds: ".managed".
  std::string pointer;                  // Of a kernel parameter: ".ptr .global .align 16".
  RegisterId reg = kNoRegister;         // Of a parameter or result in Space::reg.
  uint32_t line = 0;

  uint64_t size() const;  // In bytes.
  uint32_t alignment() const;
  bool managed() const { return attribute.find(".managed") != std::string::npos; }
};

// What stands between a function's parameters and its body: .maxntid 256, 1, 1 or .noreturn.
struct Directive {
  std::string name;
  std::vector<uint64_t> values;
  std::string text;  // A pragma's strings, with their quotes.
};

// name: .callprototype (results) _ (parameters) directives;
struct Prototype {
  std::string name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Directive> directives;
};

// name: .branchtargets labels; or name: .calltargets functions;
struct TargetList {
  std::string name;
  bool calls = false;
  std::vector<std::string> targets;
};

struct Function {
  std::string name;
  bool is_kernel = false;
  bool defined = false;  // It has a body.
  Linkage linkage = Linkage::internal;
  std::string attribute;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<Directive> directives;

  std::vector<Register> registers;  // Only those that are used.
  // Those of every scope: .local, .shared, and the .param variables of each call, which the printer declares
  // where ptxas wants them.
  std::vector<Variable> variables;
  std::vector<Prototype> prototypes;
  std::vector<TargetList> target_lists;
  std::vector<Statement> body;
  std::vector<std::string> locs;  // Each is a run of whole .loc lines.
  uint32_t line = 0;

  RegisterId add_register(Type type);
  // These search linearly, and return null if there is none.
  const Directive* directive(std::string_view directive_name) const;
  const Variable* find_variable(std::string_view variable_name) const;  // Parameters and results too.
  const TargetList* find_target_list(std::string_view list_name) const;
};

// .alias name, target; `name` is also among the functions, with no body.
struct Alias {
  std::string name;
  std::string target;
};

struct Module {
  unsigned version_major = 0;
  unsigned version_minor = 0;
  std::string target;                       // "sm_90a"
  std::vector<std::string> target_options;  // "debug", "texmode_independent"
  unsigned address_size = 64;
  std::vector<std::string> pragmas;
  std::vector<Variable> variables;  // An initialiser names only variables that come before it.
  std::vector<Function> functions;  // In any order.
  std::vector<Alias> aliases;
  std::vector<std::string> debug;  // The .file and .section directives, as text.

  // These search linearly, and return null if there is none.
  const Function* find_function(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
};

}  // namespace hkc::ptx
