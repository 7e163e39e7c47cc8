#include "src/elf/loaded_object.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "src/sys/syscall.h"

namespace hkc::elf {
namespace {

struct GnuHashHeader {
  uint32_t bucket_count;
  uint32_t first_symbol;  // Those before it are not hashed.
  uint32_t filter_words;
  uint32_t filter_shift;
};

// Goes on until `visit` returns true.
template <class Visit>
void ask_the_loader(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) -> int { return (*static_cast<Visit*>(data))(*info); },
      &visit);
}

std::string_view name_at(std::string_view names, uint64_t offset) {
  names.remove_prefix(std::min(offset, names.size()));
  return names.substr(0, names.find('\0'));
}

}  // namespace

void LoadedObject::for_each(const std::function<void(const LoadedObject&)>& visit) {
  ask_the_loader([&](const dl_phdr_info& info) {
    visit({info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}});
    return false;
  });
}

LoadedObject LoadedObject::program() {
  LoadedObject first(0, {});
  ask_the_loader([&](const dl_phdr_info& info) {
    first = {info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}};
    return true;
  });
  return first;
}

std::optional<LoadedObject> LoadedObject::holding(const void* address) {
  std::optional<LoadedObject> found;
  for_each([&](const LoadedObject& object) {
    if (object.holds(reinterpret_cast<uintptr_t>(address), 1)) found = object;
  });
  return found;
}

std::optional<LoadedObject> LoadedObject::in_bytes(std::span<const char> bytes) {
  const auto fits = [&](uint64_t offset, uint64_t size) {
    return offset <= bytes.size() && size <= bytes.size() - offset;
  };
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
  if (!fits(0, sizeof *header) || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      !fits(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
    return std::nullopt;
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(bytes.data() + header->e_phoff),
                           header->e_phnum);
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  if (first == segments.end()) return std::nullopt;
  const uint64_t linked_at = first->p_vaddr - first->p_offset;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && !fits(segment.p_vaddr - linked_at, segment.p_memsz)) return std::nullopt;
  }
  return LoadedObject(reinterpret_cast<uintptr_t>(bytes.data()) - linked_at, segments);
}

uint64_t LoadedObject::load_count() {
  uint64_t count = 0;
  ask_the_loader([&](const dl_phdr_info& info) {
    count = info.dlpi_adds;
    return true;
  });
  return count;
}

std::vector<std::string_view> LoadedObject::needed_libraries() const {
  std::vector<std::string_view> libraries;
  for (const Elf64_Dyn& entry : dynamic_table()) {
    if (entry.d_tag == DT_NEEDED) libraries.push_back(name_at(names(), entry.d_un.d_val));
  }
  return libraries;
}

std::vector<LoadedObject::Symbol> LoadedObject::undefined_symbols() const {
  // A library's come before the hashed symbols, of which there may be hundreds of thousands. A program at a
  // fixed address also hashes the functions whose address it takes.
  const auto hash = array_at<GnuHashHeader>(address_of(DT_GNU_HASH), 1);
  const uint64_t count = base_ != 0 && !hash.empty() ? hash[0].first_symbol : symbol_count();
  const std::string_view all_names = names();
  std::vector<Symbol> found;
  for (const Elf64_Sym& symbol : symbols(count)) {
    if (symbol.st_shndx == SHN_UNDEF && symbol.st_name != 0) found.push_back(describe(symbol, all_names));
  }
  return found;
}

std::vector<LoadedObject::Symbol> LoadedObject::defined_functions() const {
  const std::string_view all_names = names();
  std::vector<Symbol> found;
  for (const Elf64_Sym& symbol : symbols(symbol_count())) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
      found.push_back(describe(symbol, all_names));
  }
  return found;
}

std::vector<LoadedObject::ImportSlot> LoadedObject::import_slots() const {
  const std::string_view all_names = names();
  const uintptr_t symbol_table = address_of(DT_SYMTAB);
  std::vector<ImportSlot> slots;
  for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& entry :
         array_at<Elf64_Rela>(address_of(start), value_of(size) / sizeof(Elf64_Rela))) {
      const uint64_t type = ELF64_R_TYPE(entry.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      const auto symbol =
          array_at<Elf64_Sym>(symbol_table + ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym), 1);
      const uintptr_t address = base_ + entry.r_offset;
      if (!symbol.empty())
        slots.push_back({name_at(all_names, symbol[0].st_name), reinterpret_cast<void**>(address)});
    }
  }
  return slots;
}

bool LoadedObject::replace(void** slot, void* value) const { return replace(slot, std::span(&value, 1)); }

bool LoadedObject::replace(void** first, std::span<void* const> values) const {
  const auto address = reinterpret_cast<uintptr_t>(first);
  const uintptr_t start = address & ~(sys::kPageSize - 1);
  const size_t size = address + values.size_bytes() - start;
  const bool read_only = is_read_only(address);
  if (read_only && mprotect(reinterpret_cast<void*>(start), size, PROT_READ | PROT_WRITE) != 0) return false;
  for (void* value : values) std::atomic_ref(*first++).store(value);
  if (read_only) mprotect(reinterpret_cast<void*>(start), size, PROT_READ);
  return true;
}

bool LoadedObject::holds(uintptr_t address, uint64_t size) const {
  return std::ranges::any_of(segments_, [&](const Elf64_Phdr& segment) {
    const uint64_t offset = address - base_ - segment.p_vaddr;
    return segment.p_type == PT_LOAD && offset < segment.p_memsz && size <= segment.p_memsz - offset;
  });
}

// The loader protects only the whole pages of this segment.
bool LoadedObject::is_read_only(uintptr_t address) const {
  const auto relro = std::ranges::find(segments_, Elf64_Word{PT_GNU_RELRO}, &Elf64_Phdr::p_type);
  if (relro == segments_.end()) return false;
  const uintptr_t start = base_ + relro->p_vaddr;
  const uintptr_t page = address / sys::kPageSize;
  return page >= start / sys::kPageSize && page < (start + relro->p_memsz) / sys::kPageSize;
}

template <class T>
std::span<const T> LoadedObject::array_at(uintptr_t address, uint64_t count) const {
  if (!holds(address, count * sizeof(T))) return {};
  return {reinterpret_cast<const T*>(address), count};
}

std::span<const Elf64_Dyn> LoadedObject::dynamic_table() const {
  const auto segment = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (segment == segments_.end()) return {};
  const auto table = array_at<Elf64_Dyn>(base_ + segment->p_vaddr, segment->p_memsz / sizeof(Elf64_Dyn));
  return {table.begin(), std::ranges::find(table, Elf64_Sxword{DT_NULL}, &Elf64_Dyn::d_tag)};
}

// 0 if there is no such entry, as for the next function.
uint64_t LoadedObject::value_of(int64_t tag) const {
  const auto table = dynamic_table();
  const auto entry = std::ranges::find(table, tag, &Elf64_Dyn::d_tag);
  return entry == table.end() ? 0 : entry->d_un.d_val;
}

// The loader makes these addresses absolute, unless the table is read-only, as a vDSO's is.
uintptr_t LoadedObject::address_of(int64_t tag) const {
  const uint64_t value = value_of(tag);
  return value == 0 || holds(value, 1) ? value : base_ + value;
}

// Only the hash tables know it. In the GNU one, the chain that starts last ends with the last symbol.
uint64_t LoadedObject::symbol_count() const {
  if (const auto classic = array_at<uint32_t>(address_of(DT_HASH), 2); !classic.empty()) return classic[1];
  const auto header = array_at<GnuHashHeader>(address_of(DT_GNU_HASH), 1);
  if (header.empty()) return 0;
  const GnuHashHeader& hash = header[0];
  const uintptr_t buckets = reinterpret_cast<uintptr_t>(&hash + 1) + hash.filter_words * sizeof(uint64_t);
  const uintptr_t chains = buckets + hash.bucket_count * sizeof(uint32_t);
  uint64_t last = 0;
  for (const uint64_t start : array_at<uint32_t>(buckets, hash.bucket_count)) last = std::max(last, start);
  if (last < hash.first_symbol) return hash.first_symbol;
  for (;; ++last) {
    const auto link = array_at<uint32_t>(chains + (last - hash.first_symbol) * sizeof(uint32_t), 1);
    if (link.empty() || (link[0] & 1U) != 0) return last + 1;
  }
}

std::span<const Elf64_Sym> LoadedObject::symbols(uint64_t count) const {
  return array_at<Elf64_Sym>(address_of(DT_SYMTAB), count);
}

std::string_view LoadedObject::names() const {
  const auto table = array_at<char>(address_of(DT_STRTAB), value_of(DT_STRSZ));
  return {table.data(), table.size()};
}

LoadedObject::Symbol LoadedObject::describe(const Elf64_Sym& symbol, std::string_view all_names) const {
  return {name_at(all_names, symbol.st_name), base_ + symbol.st_value,
          ELF64_ST_BIND(symbol.st_info) == STB_WEAK};
}

}  // namespace hkc::elf
