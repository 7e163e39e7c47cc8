#include "ptx-inject/fatbin/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <variant>

namespace hkc::ptx {
namespace {

using Options = AssemblerOptions;

struct Option {
  std::string_view long_name;
  std::string_view short_name;
  bool takes_value;
  std::variant<std::monostate, bool Options::*, unsigned Options::*, std::string Options::*> field;
};

constexpr auto kOptions = std::to_array<Option>({
    {"fmad", "fmad", true, &Options::fmad},
    {"def-load-cache", "dlcm", true, &Options::load_cache},
    {"def-store-cache", "dscm", true, &Options::store_cache},
    {"force-load-cache", "flcm", true, &Options::forced_load_cache},
    {"force-store-cache", "fscm", true, &Options::forced_store_cache},
    {"maxrregcount", "maxrregcount", true, &Options::max_registers},
    {"opt-level", "O", true, &Options::optimisation},
    {"device-debug", "g", false, &Options::debug},
    {"generate-line-info", "lineinfo", false, &Options::line_info},
    {"compile-only", "c", false, &Options::relocatable},
    // These two come with -g, and only help a debugger.
    {"dont-merge-basicblocks", "no-bb-merge", false},
    {"return-at-end", "ret-end", false},
    {"machine", "m", true},
    {"gpu-name", "arch", true},
    {"output-file", "o", true},
    {"regAllocOptLevel", "regAllocOptLevel", true},
    {"position-independent-code", "pic", true},
    {"preserve-relocs", "preserve-relocs", false},
    {"register-usage-level", "regUsageLevel", true},
    {"split-compile", "split-compile", true},
    {"verbose", "v", false},
    {"compiler-annotations", "annotate", false},
    {"disable-warnings", "w", false},
    {"warning-as-error", "Werror", false},
    {"warn-on-double-precision-use", "warn-double-usage", false},
    {"warn-on-local-memory-usage", "warn-lmem-usage", false},
    {"warn-on-spills", "warn-spills", false},
});

std::string_view next_word(std::string_view& text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kBlanks));
  text.remove_prefix(word.size());
  return word;
}

// False if `value` does not suit the option.
bool apply(const Option& option, std::string_view value, Options& options) {
  if (const auto* flag = std::get_if<bool Options::*>(&option.field)) {
    options.*(*flag) = value != "false" && value != "0";
    return !option.takes_value || value == "true" || value == "1" || !(options.*(*flag));
  }
  if (const auto* number = std::get_if<unsigned Options::*>(&option.field)) {
    return std::from_chars(value.begin(), value.end(), options.*(*number)) ==
           std::from_chars_result{value.end(), std::errc{}};
  }
  if (const auto* text = std::get_if<std::string Options::*>(&option.field)) options.*(*text) = value;
  return !option.takes_value || !value.empty();
}

// Takes the option's value from `rest`, if it stands apart.
bool take_option(std::string_view word, std::string_view& rest, Options& options) {
  if (!word.starts_with('-')) return word.ends_with(".ptx");  // A cubin of -g records its input's name.
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  if (word.starts_with("suppress-")) return true;  // Each silences one message.
  const size_t name_end = word.find_first_of("=0123456789");
  const std::string_view name = word.substr(0, name_end);
  const auto* option = std::ranges::find_if(
      kOptions, [&](const Option& known) { return known.long_name == name || known.short_name == name; });
  if (option == kOptions.end()) return false;
  if (name_end == std::string_view::npos)
    return apply(*option, option->takes_value ? next_word(rest) : "", options);
  return option->takes_value && apply(*option, word.substr(name_end + (word[name_end] == '=')), options);
}

}  // namespace

Result<AssemblerOptions> parse_options(std::string_view text, UnknownOptions unknown) {
  Options options;
  for (std::string_view word; !(word = next_word(text)).empty();) {
    if (!take_option(word, text, options) && unknown == UnknownOptions::refuse) {
      return error("it was assembled with the ptxas option '{}', which hkc can't reproduce", word)
          .advise("build without that option");
    }
  }
  return options;
}

Status check_jit_can_apply(const AssemblerOptions& options) {
  const std::string& loads = options.load_cache;
  if ((loads.empty() || loads == "ca" || loads == "cg") && options.store_cache.empty() &&
      options.forced_load_cache.empty() && options.forced_store_cache.empty()) {
    return {};
  }
  return error("it was assembled with a cache option that the driver's JIT does not have")
      .advise("use no ptxas cache option but -dlcm=ca or -dlcm=cg");
}

}  // namespace hkc::ptx
