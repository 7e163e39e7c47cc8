#include "src/driver/imports.h"

#include <link.h>

#include <cctype>
#include <set>
#include <span>

#include "src/driver/driver.h"

namespace hkc::driver {
namespace {

// Those of the object's undefined symbols that are named as the driver's are. No hash table covers undefined
// symbols, so they come before the first that the GNU one does.
void collect_imports(const dl_phdr_info& object, const ElfW(Dyn) * dynamic, std::set<std::string>& names) {
  const ElfW(Sym)* symbols = nullptr;
  const char* strings = nullptr;
  uint32_t count = 0;
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    // The loader leaves a read-only table, such as the vDSO's, unrelocated.
    // gVisor's is linked at the top of the address space, so the comparison is signed.
    const bool unrelocated =
        static_cast<int64_t>(dynamic->d_un.d_ptr) < static_cast<int64_t>(object.dlpi_addr);
    const ElfW(Addr) at = dynamic->d_un.d_ptr + (unrelocated ? object.dlpi_addr : 0);
    if (dynamic->d_tag == DT_SYMTAB) symbols = reinterpret_cast<const ElfW(Sym)*>(at);
    if (dynamic->d_tag == DT_STRTAB) strings = reinterpret_cast<const char*>(at);
    if (dynamic->d_tag == DT_HASH || dynamic->d_tag == DT_GNU_HASH)
      count = std::max(count, reinterpret_cast<const uint32_t*>(at)[1]);
  }
  for (uint32_t i = 0; symbols != nullptr && strings != nullptr && i < count; ++i) {
    const char* name = strings + symbols[i].st_name;
    if (symbols[i].st_shndx == SHN_UNDEF && name[0] == 'c' && name[1] == 'u' && std::isupper(name[2]) != 0)
      names.emplace(name);
  }
}

}  // namespace

std::optional<std::string> new_unknown_import() {
  static std::atomic<uint64_t> loads_seen = 0;
  struct Search {
    std::set<std::string> names;
    bool begun = false;
  } search;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        auto& [names, begun] = *static_cast<Search*>(data);
        if (!std::exchange(begun, true) && loads_seen.exchange(object->dlpi_adds) == object->dlpi_adds)
          return 1;
        for (const ElfW(Phdr) & header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (header.p_type == PT_DYNAMIC)
            collect_imports(*object, reinterpret_cast<const ElfW(Dyn)*>(object->dlpi_addr + header.p_vaddr),
                            names);
        }
        return 0;
      },
      &search);
  for (const std::string& name : search.names) {
    if (is_unknown_export(name.c_str())) return name;
  }
  return std::nullopt;
}

}  // namespace hkc::driver
