#include "src/host/suspension/imports.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "src/base/error.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

uintptr_t page_of(uintptr_t address) { return address / sys::kPageSize * sys::kPageSize; }

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const void* inside) : inside_(reinterpret_cast<uintptr_t>(inside)) {
    const auto take_if_it_holds = [](dl_phdr_info* object, size_t, void* untyped) -> int {
      auto& self = *static_cast<LoadedLibrary*>(untyped);
      self.base_ = object->dlpi_addr;
      self.segments_ = {object->dlpi_phdr, object->dlpi_phnum};
      return std::ranges::any_of(self.segments_, [&](const Elf64_Phdr& segment) {
        return segment.p_type == PT_LOAD && self.inside_ - self.base_ - segment.p_vaddr < segment.p_memsz;
      });
    };
    if (dl_iterate_phdr(take_if_it_holds, this) == 0) fail(error("no library is loaded at {}", inside));
  }

  // Calls `visit` with the name and the address of each entry of the global offset table.
  template <class Visit>
  void for_each_import(const Visit& visit) const {
    // The loader has made these addresses absolute.
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(value_of(DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(value_of(DT_STRTAB));
    // Relative relocations come first, and are most of them.
    for (const auto table : {relocations(DT_JMPREL, DT_PLTRELSZ),
                             relocations(DT_RELA, DT_RELASZ).subspan(value_of(DT_RELACOUNT))}) {
      for (const Elf64_Rela& entry : table) {
        const uint64_t type = ELF64_R_TYPE(entry.r_info);
        if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
        visit(names + symbols[ELF64_R_SYM(entry.r_info)].st_name, base_ + entry.r_offset);
      }
    }
  }

  // The loader protects only the whole pages of this segment.
  bool is_read_only(uintptr_t address) const {
    const auto relro = std::ranges::find(segments_, Elf64_Word{PT_GNU_RELRO}, &Elf64_Phdr::p_type);
    return relro != segments_.end() && address >= page_of(base_ + relro->p_vaddr) &&
           address < page_of(base_ + relro->p_vaddr + relro->p_memsz);
  }

 private:
  // 0 if the dynamic section has no such tag.
  uint64_t value_of(int64_t tag) const {
    const auto dynamic = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (dynamic == segments_.end()) return 0;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(base_ + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  std::span<const Elf64_Rela> relocations(int64_t start_tag, int64_t size_tag) const {
    return {reinterpret_cast<const Elf64_Rela*>(value_of(start_tag)),
            value_of(size_tag) / sizeof(Elf64_Rela)};
  }

  uintptr_t inside_;
  uintptr_t base_ = 0;
  std::span<const Elf64_Phdr> segments_;
};

}  // namespace

RedirectedImports::RedirectedImports(const void* inside, std::initializer_list<Import> imports) {
  const LoadedLibrary library(inside);
  std::vector<Slot> wanted;
  library.for_each_import([&](std::string_view name, uintptr_t address) {
    if (const Import* found = std::ranges::find(imports, name, &Import::name); found != imports.end())
      wanted.push_back(
          {reinterpret_cast<void**>(address), library.is_read_only(address), found->replacement});
  });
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
  void* page = reinterpret_cast<void*>(page_of(reinterpret_cast<uintptr_t>(address)));
  if (read_only && mprotect(page, sys::kPageSize, PROT_READ | PROT_WRITE) != 0) return false;
  other_value = std::atomic_ref(*address).exchange(other_value);
  if (read_only) mprotect(page, sys::kPageSize, PROT_READ);
  return true;
}

}  // namespace hkc::host
