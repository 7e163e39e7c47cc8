#include "ptx-inject/parse/printer.h"

#include <charconv>
#include <map>
#include <utility>

#include "src/base/format.h"

namespace hkc::ptx {
namespace {

std::string register_prefix(Type type, uint8_t lanes) {
  if (lanes > 1) return fmt::format("%v{}{}_", lanes, name_of(type));
  switch (type) {
    case Type::pred: return "%p";
    case Type::b16: return "%rs";
    case Type::b32: return "%r";
    case Type::b64: return "%rd";
    case Type::f32: return "%f";
    case Type::f64: return "%fd";
    default: return fmt::format("%{}_", name_of(type));
  }
}

std::string argument_register(RegisterId id) { return fmt::format("%arg{}", id); }

std::string_view linkage_prefix(Linkage linkage) {
  switch (linkage) {
    case Linkage::visible: return ".visible ";
    case Linkage::external: return ".extern ";
    case Linkage::weak: return ".weak ";
    case Linkage::common: return ".common ";
    default: return "";
  }
}

// The text being built, and the parts of it that need no knowledge of the module.
class Writer {
 public:
  std::string take() { return std::move(text_); }

 protected:
  template <class... Parts>
  void put(const Parts&... parts) {
    (put_one(parts), ...);
  }

  template <class Items, class Put>
  void put_each(const Items& items, Put&& put_item, std::string_view separator = ", ") {
    std::string_view before;
    for (const auto& item : items) {
      put(std::exchange(before, separator));
      put_item(item);
    }
  }

  void put_offset(int64_t offset) {
    if (offset != 0) put('+', offset);
  }

  void put_float(uint64_t bits, bool is_double) {
    put(is_double ? fmt::format("0d{:016X}", bits) : fmt::format("0f{:08X}", static_cast<uint32_t>(bits)));
  }

 private:
  template <class Part>
  void put_one(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      char digits[24];
      text_.append(digits, std::to_chars(digits, std::end(digits), part).ptr);
    } else {
      text_ += part;
    }
  }

  std::string text_;
};

class StatementWriter : public Writer {
 public:
  void put_statement(const Statement& statement) {
    if (statement.is_label()) return put(statement.name, ':');
    if (!statement.is_instruction()) return put(".pragma ", statement.name, ';');
    if (statement.guard) {
      put(statement.guard.negated ? "@!" : "@");
      put_register(statement.guard.reg);
      put(' ');
    }
    put(statement.name);
    for (const std::string& modifier : statement.modifiers) put('.', modifier);
    if (!statement.operands.empty()) put(' ');
    put_operands(statement.operands);
    put(';');
  }

  // With no `names`, registers go by their names in the source.
  void enter(const Function& function, std::vector<std::string> names = {}) {
    function_ = &function;
    register_names_ = std::move(names);
  }

 private:
  void put_register(RegisterId id) {
    if (!register_names_.empty()) return put(register_names_.at(id));
    const std::string& name = function_->registers.at(id).name;
    name.empty() ? put("%new", id) : put(name);
  }

  void put_operands(const std::vector<Operand>& operands, std::string_view separator = ", ") {
    put_each(operands, [&](const Operand& operand) { put_operand(operand); }, separator);
  }

  void put_operand(const Operand& operand) {
    switch (operand.kind) {
      case Operand::Kind::reg:
        if (operand.negated) put(function_->registers.at(operand.reg).type == Type::pred ? '!' : '-');
        put_base(operand);
        if (!operand.name.empty()) put('.', operand.name);
        return;
      case Operand::Kind::special: return put(operand.negated ? "!" : "", operand.name);
      case Operand::Kind::integer: return put(operand.value);
      case Operand::Kind::f32:
      case Operand::Kind::f64: return put_float(operand.value, operand.kind == Operand::Kind::f64);
      case Operand::Kind::symbol:
      case Operand::Kind::label: return put_base(operand);
      case Operand::Kind::address:
        return put('['), put_base(operand), put(operand.unified ? "].unified" : "]");
      case Operand::Kind::vector: return put('{'), put_operands(operand.elements), put('}');
      case Operand::Kind::list: return put('('), put_operands(operand.elements), put(')');
      case Operand::Kind::pair: return put_operands(operand.elements, "|");
      case Operand::Kind::indexed:
        put('[');
        put_each(operand.elements, [&](const Operand& element) {
          element.kind == Operand::Kind::address ? put_base(element) : put_operand(element);
        });
        return put(']');
      case Operand::Kind::sink: return put('_');
    }
  }

  // A register or a name, with its offset, or else a bare address.
  void put_base(const Operand& operand) {
    if (operand.reg == kNoRegister && operand.name.empty()) return put(operand.value);
    operand.reg != kNoRegister ? put_register(operand.reg) : put(operand.name);
    if (operand.component >= 0) put('.', "xyzw"[operand.component]);
    put_offset(operand.value);
  }

  const Function* function_ = nullptr;
  std::vector<std::string> register_names_;
};

class ModuleWriter : public StatementWriter {
 public:
  ModuleWriter(const Module& module, DebugInfo debug) : module_(module), debug_(debug == DebugInfo::keep) {}

  void put_module() {
    put_header();
    for (const Function& function : module_.functions) put_declaration(function);
    for (const Variable& variable : module_.variables) put_variable(variable), put(";\n");
    for (const Function& function : module_.functions) {
      if (function.defined) put_definition(function);
    }
    for (const Alias& alias : module_.aliases) put(".alias ", alias.name, ", ", alias.target, ";\n");
    if (!debug_) return;
    for (const std::string& directive : module_.debug) put(directive, '\n');
  }

 private:
  void put_header() {
    put(".version ", module_.version_major, '.', module_.version_minor, "\n.target ", module_.target);
    for (const std::string& option : module_.target_options) {
      if (debug_ || option != "debug") put(", ", option);
    }
    put("\n.address_size ", module_.address_size, "\n\n");
    for (const std::string& pragma : module_.pragmas) put(".pragma ", pragma, ";\n");
  }

  void put_type(Space space, uint32_t align, uint8_t lanes, Type type) {
    put('.', name_of(space));
    if (align != 0) put(" .align ", align);
    if (lanes > 1) put(" .v", lanes);
    put(" .", name_of(type), ' ');
  }

  void put_variable(const Variable& variable) {
    put(linkage_prefix(variable.linkage));
    if (!variable.attribute.empty()) put(".attribute(", variable.attribute, ") ");
    if (variable.initialised && !is_opaque(variable.type)) return put_initialised(variable);
    put_type(variable.space, variable.align, variable.lanes, variable.type);
    if (!variable.pointer.empty()) put(variable.pointer, ' ');
    put(variable.reg != kNoRegister ? argument_register(variable.reg) : variable.name);
    for (const uint64_t extent : variable.dimensions) extent != 0 ? put('[', extent, ']') : put("[]");
    if (variable.initialised) put(" = ", variable.opaque_initialiser);
  }

  // As a flat array of scalars, which has the same bytes.
  void put_initialised(const Variable& variable) {
    const bool is_array = !variable.dimensions.empty() || variable.lanes > 1;
    const uint32_t size = size_of(variable.type);
    put_type(variable.space, variable.alignment(), 1, variable.type);
    put(variable.name);
    if (is_array) put('[', variable.size() / size, ']');
    put(is_array ? " = {" : " = ");
    auto relocation = variable.relocations.begin();
    const uint64_t end = std::max<uint64_t>(variable.bytes.size(), is_array ? 0 : size);
    for (uint64_t offset = 0; offset < end; offset += size) {
      if (offset != 0) put(", ");
      if (relocation != variable.relocations.end() && relocation->offset == offset) {
        put_relocation(*relocation++);
      } else {
        put_element(variable, offset);
      }
    }
    if (is_array) put('}');
  }

  void put_element(const Variable& variable, uint64_t offset) {
    uint64_t bits = 0;
    variable.bytes.copy(reinterpret_cast<char*>(&bits), std::min(size_of(variable.type), 8U), offset);
    const bool is_real = variable.type == Type::f32 || variable.type == Type::f64;
    is_real ? put_float(bits, variable.type == Type::f64) : put(bits);
  }

  void put_relocation(const Relocation& relocation) {
    if (relocation.byte >= 0) put("0xFF", std::string(size_t{2} * relocation.byte, '0'), '(');
    relocation.generic ? put("generic(", relocation.symbol, ')') : put(relocation.symbol);
    put_offset(relocation.addend);
    if (relocation.byte >= 0) put(')');
  }

  void put_parameters(const std::vector<Variable>& parameters) {
    put('(');
    put_each(parameters, [&](const Variable& parameter) { put_variable(parameter); });
    put(')');
  }

  void put_directive(const Directive& directive) {
    put(" .", directive.name);
    if (!directive.values.empty() || !directive.text.empty()) put(' ', directive.text);
    put_each(directive.values, [&](uint64_t value) { put(value); });
    if (directive.name == "pragma") put(';');
  }

  void put_signature(const Function& function) {
    put(linkage_prefix(function.linkage), function.is_kernel ? ".entry " : ".func ");
    if (!function.attribute.empty()) put(".attribute(", function.attribute, ") ");
    if (!function.results.empty()) put_parameters(function.results), put(' ');
    put(function.name);
    put_parameters(function.parameters);
  }

  // Every function is declared ahead, so that their order does not matter.
  void put_declaration(const Function& function) {
    put_signature(function);
    for (const Directive& directive : function.directives) {
      if (!function.defined || (!function.is_kernel && directive.name != "pragma")) put_directive(directive);
    }
    put(";\n");
  }

  void put_definition(const Function& function) {
    const RegisterCounts counts = name_registers(function);
    put('\n');
    put_signature(function);
    for (const Directive& directive : function.directives) put_directive(directive);
    put("\n{\n");
    for (const auto& [kind, count] : counts) {
      put('\t');
      put_type(Space::reg, 0, kind.second, kind.first);
      put(register_prefix(kind.first, kind.second), '<', count, ">;\n");
    }
    for (const Variable& variable : function.variables) put('\t'), put_variable(variable), put(";\n");
    for (const Prototype& prototype : function.prototypes) put_prototype(prototype);
    for (const TargetList& list : function.target_lists) put_target_list(list);
    for (const Statement& statement : function.body) {
      if (debug_ && statement.loc != 0) put(function.locs.at(statement.loc - 1));
      if (!statement.is_label()) put('\t');
      put_statement(statement);
      if (statement.mark != 0) put(" // mark ", statement.mark);
      put('\n');
    }
    put("}\n");
  }

  using RegisterCounts = std::map<std::pair<Type, uint8_t>, uint32_t>;

  // Returns how many registers of each kind the body must declare.
  RegisterCounts name_registers(const Function& function) {
    std::vector<std::string> names(function.registers.size());
    for (const auto* group : {&function.results, &function.parameters}) {
      for (const Variable& variable : *group) {
        if (variable.reg != kNoRegister) names.at(variable.reg) = argument_register(variable.reg);
      }
    }
    RegisterCounts counts;
    for (size_t id = 0; id < names.size(); ++id) {
      const Register& reg = function.registers[id];
      if (!names[id].empty()) continue;
      names[id] = register_prefix(reg.type, reg.lanes) + std::to_string(counts[{reg.type, reg.lanes}]++);
    }
    enter(function, std::move(names));
    return counts;
  }

  void put_prototype(const Prototype& prototype) {
    put('\t', prototype.name, ": .callprototype ");
    if (!prototype.results.empty()) put_parameters(prototype.results), put(' ');
    put("_ ");
    put_parameters(prototype.parameters);
    for (const Directive& directive : prototype.directives) put_directive(directive);
    put(";\n");
  }

  void put_target_list(const TargetList& list) {
    put('\t', list.name, list.calls ? ": .calltargets " : ": .branchtargets ");
    put_each(list.targets, [&](const std::string& target) { put(target); });
    put(";\n");
  }

  const Module& module_;
  bool debug_;
};

}  // namespace

std::string print(const Module& module, DebugInfo debug) {
  ModuleWriter writer(module, debug);
  writer.put_module();
  return writer.take();
}

std::string print(const Function& function, const Statement& statement) {
  StatementWriter writer;
  writer.enter(function);
  writer.put_statement(statement);
  return writer.take();
}

}  // namespace hkc::ptx
