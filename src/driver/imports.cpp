#include "src/driver/imports.h"

#include <atomic>
#include <cctype>
#include <set>

#include "src/driver/driver.h"
#include "src/elf/loaded_object.h"

namespace hkc::driver {
namespace {

bool is_named_as_entry_point(std::string_view name) {
  return name.size() > 2 && name.starts_with("cu") && std::isupper(static_cast<unsigned char>(name[2])) != 0;
}

}  // namespace

std::optional<std::string> new_unknown_import() {
  static std::atomic<uint64_t> loads_seen = 0;
  if (const uint64_t loads = elf::LoadedObject::load_count(); loads_seen.exchange(loads) == loads)
    return std::nullopt;
  std::set<std::string> names;
  elf::LoadedObject::for_each([&](const elf::LoadedObject& object) {
    for (const auto& symbol : object.undefined_symbols()) {
      if (is_named_as_entry_point(symbol.name)) names.emplace(symbol.name);
    }
  });
  for (const std::string& name : names) {
    if (is_unknown_export(name.c_str())) return name;
  }
  return std::nullopt;
}

}  // namespace hkc::driver
