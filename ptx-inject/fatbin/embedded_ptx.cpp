#include "ptx-inject/fatbin/embedded_ptx.h"

#include <algorithm>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/fatbin/line_table.h"

namespace hkc::ptx {
namespace {

// That of a relocatable object has a number after its name.
constexpr std::string_view kTextSection = ".nv_debug_ptx_txt";
constexpr std::string_view kLineSection = ".nv_debug_line_sass";

// Each line ends in a NUL. Element 0 stands for "no line".
std::vector<bool> lines_with_text(std::string_view section) {
  std::vector<bool> has_text{true};
  for (size_t at = 0; at < section.size();) {
    const size_t end = std::min(section.find('\0', at), section.size());
    has_text.push_back(end > at);
    at = end + 1;
  }
  return has_text;
}

// ptxas empties each line that starts with //, .loc, .file or .b8, whatever else is on it. Compilers put
// nothing else there, but a person may, or may end a block comment there.
void check_nothing_is_lost(std::string_view text, std::string_view line_table) {
  if (text.find("/*") != std::string_view::npos)
    fail(error("it has a block comment, of which ptxas may have dropped the end"));
  const std::vector<bool> has_text = lines_with_text(text);
  for (const uint64_t line : lines_in_table(line_table)) {
    if (line >= has_text.size() || !has_text[line])
      fail(error("machine code comes from its line {}, which is missing", line));
  }
}

}  // namespace

bool has_embedded_ptx(std::string_view cubin) {
  const auto found = attempt([&] { return cubin_section(cubin, kTextSection).has_value(); });
  return found && *found;
}

Result<std::string> embedded_ptx(std::string_view cubin) {
  Result<std::string> text = attempt([&] {
    const std::optional<std::string_view> section = cubin_section(cubin, kTextSection);
    const std::optional<std::string_view> line_table = cubin_section(cubin, kLineSection);
    if (!section || !line_table) fail(error("it has no table of lines"));
    check_nothing_is_lost(*section, *line_table);
    std::string lines(*section);
    std::ranges::replace(lines, '\0', '\n');
    check_ptx_has_kernels(cubin, {lines}).value();
    return lines;
  });
  if (!text) return text.error().within("the PTX inside its cubin can't be trusted");
  return text;
}

std::optional<std::string> recorded_options(std::string_view cubin, size_t objects) {
  const auto all = attempt([&] { return cubin_assembler_options(cubin); });
  if (!all || all->empty() || all->size() != objects) return std::nullopt;
  const bool are_equal = std::ranges::count(*all, all->front()) == std::ssize(*all);
  return are_equal ? std::optional(all->front()) : std::nullopt;
}

}  // namespace hkc::ptx
