#include "ptx-inject/parse/parser.h"

#include <charconv>

#include "ptx-inject/parse/body.h"
#include "ptx-inject/parse/declarations.h"
#include "ptx-inject/parse/expression.h"
#include "ptx-inject/parse/rename.h"

namespace hkc::ptx {
namespace {

class ModuleParser {
 public:
  explicit ModuleParser(std::string_view text, KernelSink sink = {}) : in_(text), sink_(std::move(sink)) {}

  Module parse_header() {
    version();
    target();
    return std::move(module_);
  }

  Module parse() {
    version();
    target();
    while (!in_.at_end()) directive();
    rename_shadowing_locals(module_);
    return std::move(module_);
  }

 private:
  void version() {
    if (!in_.accept_word(".version")) in_.expected(".version, with which PTX starts");
    const std::string_view text = in_.number();
    const auto major = std::from_chars(text.begin(), text.end(), module_.version_major);
    if (major.ec != std::errc{} || major.ptr == text.end() || *major.ptr != '.' ||
        std::from_chars(major.ptr + 1, text.end(), module_.version_minor) !=
            std::from_chars_result{text.end(), std::errc{}}) {
      in_.fail_at(text.data(), "expected a version such as 8.0");
    }
  }

  void target() {
    const Scanner::Position start = in_.position();
    if (!in_.accept_word(".target")) in_.expected(".target");
    do {
      const std::string_view word = in_.identifier("a target");
      if (word.starts_with("sm_") || word.starts_with("compute_")) {
        module_.target = word;
      } else {
        module_.target_options.emplace_back(word);
      }
    } while (in_.accept(','));
    if (module_.target.empty()) in_.fail_at(start, ".target names no architecture such as sm_80");
  }

  void directive() {
    const Scanner::Position start = in_.position();
    if (in_.accept_word(".address_size")) {
      module_.address_size = static_cast<unsigned>(parse_count(in_));
      if (module_.address_size != 32 && module_.address_size != 64) {
        in_.fail_at(start, "the address size must be 32 or 64");
      }
    } else if (in_.accept_word(".file")) {
      skip_file();
      module_.debug.emplace_back(in_.since(start));
    } else if (in_.accept_word(".section")) {
      if (in_.dotted_word().empty()) in_.identifier("a section's name");
      in_.braced_text();
      module_.debug.emplace_back(in_.since(start));
    } else if (in_.accept_word(".pragma")) {
      module_.pragmas.push_back(parse_pragma(in_));
    } else if (in_.accept_word(".alias")) {
      alias();
    } else if (!in_.accept(';')) {
      declaration();
    }
  }

  void skip_file() {
    in_.number();
    do in_.quoted();
    while (in_.peek() == '"');
    while (in_.accept(',')) in_.number();
  }

  void alias() {
    Alias alias;
    alias.name = declared(in_.identifier("a function"));
    in_.expect(',');
    alias.target = declared(in_.identifier("a function"));
    in_.expect(';');
    module_.aliases.push_back(std::move(alias));
  }

  void declaration() {
    const Linkage linkage = parse_linkage(in_);
    if (const bool is_kernel = in_.accept_word(".entry"); is_kernel || in_.accept_word(".func")) {
      function(linkage, is_kernel);
    } else {
      variables(linkage);
    }
  }

  void variables(Linkage linkage) {
    const Scanner::Position start = in_.position();
    Variable type = parse_variable_type(in_);
    type.linkage = linkage;
    if (type.space == Space::reg || type.space == Space::param) {
      in_.fail_at(start, fmt::format("a .{} variable must be inside a function", name_of(type.space)));
    }
    do variable(type);
    while (in_.accept(','));
    in_.expect(';');
  }

  void variable(Variable variable) {
    const std::string_view name = in_.identifier("a name");
    variable.name = name;
    const bool is_new = declare(name, {false, module_.variables.size()});
    parse_dimensions(in_, variable);
    parse_initialiser(in_, variable, [&](std::string_view used) { return declared(used); });
    if (is_new) return module_.variables.push_back(std::move(variable));
    if (variable.linkage == Linkage::external) return;
    Variable& earlier = module_.variables[symbols_.at(name).index];
    if (earlier.linkage != Linkage::external) defined_twice(name);
    earlier = std::move(variable);
  }

  void function(Linkage linkage, bool is_kernel) {
    Function function{.is_kernel = is_kernel, .linkage = linkage, .line = in_.line()};
    function.attribute = parse_attribute(in_);
    ParameterList results = is_kernel ? ParameterList{} : parse_parameters(in_);
    const std::string_view name = in_.identifier("a function's name");
    function.name = name;
    const bool is_new = declare(name, {true, module_.functions.size()});
    ParameterList parameters = parse_parameters(in_);
    function.directives = parse_directives(in_);
    if (in_.accept(';')) {
      function.results = std::move(results.variables);
      function.parameters = std::move(parameters.variables);
    } else {
      parse_body(in_, function, std::move(results), std::move(parameters), module_, symbols_);
    }
    if (sink_ && is_kernel && function.defined) {
      Function outline{.name = function.name, .is_kernel = true, .defined = true};
      sink_(symbols_.at(name).index, std::exchange(function, std::move(outline)));
    }
    if (is_new) return module_.functions.push_back(std::move(function));
    if (!function.defined) return;
    Function& earlier = module_.functions[symbols_.at(name).index];
    if (earlier.defined) defined_twice(name);
    earlier = std::move(function);
  }

  // False if `name` was already declared, as the same kind of thing.
  bool declare(std::string_view name, ModuleSymbol symbol) {
    if (name[0] == '%')
      in_.fail_at(name.data(), "a name that starts with '%' is supported only in a function");
    const auto [entry, inserted] = symbols_.try_emplace(name, symbol);
    if (entry->second.is_function != symbol.is_function) defined_twice(name);
    return inserted;
  }

  std::string declared(std::string_view name) const {
    if (!symbols_.contains(name)) in_.fail_at(name.data(), fmt::format("'{}' is not declared", name));
    return std::string(name);
  }

  [[noreturn]] void defined_twice(std::string_view name) const {
    in_.fail_at(name.data(), fmt::format("'{}' is defined twice", name));
  }

  Scanner in_;
  KernelSink sink_;  // If set, it takes the kernels.
  Module module_;
  ModuleSymbols symbols_;
};

}  // namespace

Result<Module> parse(std::string_view text) {
  return attempt([&] { return ModuleParser(text).parse(); });
}

Result<Module> parse_outline(std::string_view text) {
  return attempt([&] { return ModuleParser(text, [](size_t, const Function&) {}).parse(); });
}

Status parse_kernels(std::string_view text, const KernelSink& sink) {
  return attempt([&] { ModuleParser(text, sink).parse(); });
}

Result<Module> parse_header(std::string_view text) {
  return attempt([&] { return ModuleParser(text).parse_header(); });
}

}  // namespace hkc::ptx
