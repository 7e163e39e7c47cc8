#include "ptx-inject/fatbin/managed.h"

#include <algorithm>

#include "ptx-inject/fatbin/code_image.h"
#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/parse/parser.h"

namespace hkc::ptx {
namespace {

std::optional<std::string> managed_in_text(std::string_view text) {
  if (text.find(".managed") == std::string_view::npos) return std::nullopt;
  const Module module = parse(text).value();
  const auto found = std::ranges::find_if(module.variables, &Variable::managed);
  return found == module.variables.end() ? std::nullopt : std::optional(found->name);
}

// All entries are of one source, so the smallest will do.
std::optional<std::string> managed_in_fatbin(std::string_view bytes) {
  std::vector<Entry> entries = read_fatbin(bytes).value().entries;
  std::erase_if(entries, [](const Entry& each) {
    return each.packing == Entry::Packing::unreadable ||
           (each.kind != Entry::Kind::ptx && each.kind != Entry::Kind::cubin);
  });
  const auto smallest =
      std::ranges::min_element(entries, {}, [](const Entry& each) { return each.payload.size(); });
  if (smallest == entries.end()) return std::nullopt;
  const std::string code = unpack(*smallest).value();
  return smallest->kind == Entry::Kind::ptx ? managed_in_text(code) : cubin_managed_variable(code);
}

}  // namespace

std::optional<std::string> find_managed_variable(std::string_view image) {
  const auto found = attempt([&] {
    return is_fatbin(image) ? managed_in_fatbin(image)
           : is_elf(image)  ? cubin_managed_variable(image)
                            : managed_in_text(image);
  });
  return found ? *found : std::nullopt;
}

std::optional<std::string> find_managed_variable(const void* image) {
  return find_managed_variable(extent_of_image(image));
}

}  // namespace hkc::ptx
