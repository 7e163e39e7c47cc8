#include "src/host/suspension/imports.h"

#include <algorithm>

#include "src/base/error.h"

namespace hkc::host {

RedirectedImports::RedirectedImports(const void* inside, std::initializer_list<Import> imports)
    : library_(elf::LoadedObject::holding(inside)) {
  if (!library_) fail(error("no library is loaded at {}", inside));
  const std::vector<elf::LoadedObject::ImportSlot> slots = library_->import_slots();
  slots_.reserve(slots.size());
  for (const auto& slot : slots) {
    const Import* found = std::ranges::find(imports, slot.name, &Import::name);
    if (found == imports.end()) continue;
    slots_.push_back({slot.address, *slot.address});
    if (!library_->replace(slot.address, found->replacement)) {
      const Error why = os_error("can't redirect the calls of the library at {}", inside);
      put_back();
      fail(why);
    }
  }
}

void RedirectedImports::put_back() {
  for (const Slot& slot : slots_) library_->replace(slot.address, slot.original);
}

}  // namespace hkc::host
