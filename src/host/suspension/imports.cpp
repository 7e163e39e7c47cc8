#include "src/host/suspension/imports.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "src/base/error.h"
#include "src/elf/loaded_object.h"
#include "src/sys/syscall.h"

namespace hkc::host {

RedirectedImports::RedirectedImports(const void* inside, std::initializer_list<Import> imports) {
  const auto library = elf::LoadedObject::holding(inside);
  if (!library) fail(error("no library is loaded at {}", inside));
  std::vector<Slot> wanted;
  for (const auto& slot : library->import_slots()) {
    if (const Import* found = std::ranges::find(imports, slot.name, &Import::name); found != imports.end())
      wanted.push_back({slot.address, slot.is_read_only, found->replacement});
  }
  slots_.reserve(wanted.size());
  for (Slot& slot : wanted) {
    if (!slot.swap()) {
      const Error why = os_error("can't redirect the calls of the library at {}", inside);
      put_back();
      fail(why);
    }
    slots_.push_back(slot);
  }
}

void RedirectedImports::put_back() {
  for (Slot& slot : slots_) slot.swap();
}

bool RedirectedImports::Slot::swap() {
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) & ~(sys::kPageSize - 1));
  if (read_only && mprotect(page, sys::kPageSize, PROT_READ | PROT_WRITE) != 0) return false;
  other_value = std::atomic_ref(*address).exchange(other_value);
  if (read_only) mprotect(page, sys::kPageSize, PROT_READ);
  return true;
}

}  // namespace hkc::host
