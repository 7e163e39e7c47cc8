#include "src/elf/next_symbol.h"

#include <link.h>

#include <cstdint>
#include <cstring>

namespace hkc::elf {
namespace {

// The tables of an object that the loader has accepted, so nothing is checked.
class Exports {
 public:
  explicit Exports(const link_map& object) : base_(object.l_addr) {
    for (const Elf64_Dyn* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) set(names_, *entry);
      if (entry->d_tag == DT_SYMTAB) set(symbols_, *entry);
      if (entry->d_tag == DT_GNU_HASH) set(gnu_hash_, *entry);
      if (entry->d_tag == DT_HASH) set(classic_hash_, *entry);
      if (entry->d_tag == DT_VERSYM) set(versions_, *entry);
      if (entry->d_tag == DT_VERDEF) set(definitions_, *entry);
      if (entry->d_tag == DT_SONAME) own_name_ = entry->d_un.d_val;
    }
  }

  const char* name_at(uint64_t offset) const { return names_ + offset; }
  const char* own_name() const { return own_name_ != 0 ? name_at(own_name_) : ""; }

  void* find(const char* name, const char* version) const {
    if (gnu_hash_ == nullptr) {
      for (uint32_t index = 0; classic_hash_ != nullptr && index < classic_hash_[1]; ++index) {
        if (matches(index, name, version)) return address_of(symbols_[index]);
      }
      return nullptr;
    }
    uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter)
      hash = hash * 33 + static_cast<uint8_t>(*letter);
    // The header has four words: the numbers of buckets, of unhashed symbols and of double words in a filter.
    const uint32_t* const buckets = gnu_hash_ + 4 + 2 * gnu_hash_[2];
    const uint32_t* const hashes = buckets + gnu_hash_[0];
    for (uint32_t index = gnu_hash_[0] == 0 ? 0 : buckets[hash % gnu_hash_[0]]; index != 0; ++index) {
      const uint32_t listed = hashes[index - gnu_hash_[1]];
      if ((listed | 1U) == (hash | 1U) && matches(index, name, version)) return address_of(symbols_[index]);
      if ((listed & 1U) != 0) break;
    }
    return nullptr;
  }

 private:
  static constexpr uint16_t kNotDefault = 0x8000;

  // The loader makes only some of these addresses absolute.
  template <class T>
  void set(const T*& table, const Elf64_Dyn& entry) const {
    table =
        reinterpret_cast<const T*>(entry.d_un.d_ptr < base_ ? base_ + entry.d_un.d_ptr : entry.d_un.d_ptr);
  }

  bool matches(uint32_t index, const char* name, const char* version) const {
    const Elf64_Sym& symbol = symbols_[index];
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ||
        strcmp(name_at(symbol.st_name), name) != 0)
      return false;
    if (versions_ == nullptr) return true;
    if (version == nullptr) return (versions_[index] & kNotDefault) == 0;
    for (const char* at = definitions_; at != nullptr;) {
      const auto& definition = *reinterpret_cast<const Elf64_Verdef*>(at);
      if (definition.vd_ndx == (versions_[index] & ~kNotDefault))
        return strcmp(name_at(reinterpret_cast<const Elf64_Verdaux*>(at + definition.vd_aux)->vda_name),
                      version) == 0;
      at = definition.vd_next != 0 ? at + definition.vd_next : nullptr;
    }
    return false;
  }

  void* address_of(const Elf64_Sym& symbol) const {
    const uintptr_t address = base_ + symbol.st_value;
    const bool is_resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
    return is_resolver ? reinterpret_cast<void* (*)()>(address)() : reinterpret_cast<void*>(address);
  }

  uintptr_t base_;
  uint64_t own_name_ = 0;
  const char* names_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* classic_hash_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const char* definitions_ = nullptr;
};

// Of all libraries that the caller's object needs, or of those with this name.
int count_needed(const Exports& own, const char* name = nullptr) {
  int count = 0;
  for (const Elf64_Dyn* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED && (name == nullptr || strcmp(own.name_at(entry->d_un.d_val), name) == 0))
      ++count;
  }
  return count;
}

}  // namespace

void* next_symbol(const char* name, const char* version) noexcept {
  const link_map* callers = _r_debug.r_map;
  while (callers != nullptr && callers->l_ld != _DYNAMIC) callers = callers->l_next;
  if (callers == nullptr) return nullptr;
  const Exports own(*callers);
  bool follows = false;
  int needed = count_needed(own);
  for (const link_map* object = _r_debug.r_map; object != nullptr && needed > 0; object = object->l_next) {
    const Exports exports(*object);
    // The loader lists the vDSO but does not search it. Its functions set no errno.
    if (strcmp(exports.own_name(), "linux-vdso.so.1") == 0) continue;
    // After dlopen(), what the caller's object needs may come before it.
    const bool is_needed = count_needed(own, exports.own_name()) != 0;
    if (void* found = follows || is_needed ? exports.find(name, version) : nullptr) return found;
    follows |= object == callers;
    needed -= is_needed ? 1 : 0;
  }
  return nullptr;
}

}  // namespace hkc::elf
