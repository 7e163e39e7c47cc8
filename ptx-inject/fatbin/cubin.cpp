#include "ptx-inject/fatbin/cubin.h"

#include <elf.h>

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

// From this ABI version on, the SM is the second byte of e_flags, and the source's SM is in a note. Before it
// they are the first and third bytes.
constexpr uint8_t kNotesAbi = 8;
constexpr uint32_t kCudaInfoNote = 1000;
// Flags in a symbol's st_other.
constexpr uint8_t kManagedSymbol = 4;
constexpr uint8_t kKernelSymbol = 0x10;

struct CudaInfoNote {
  Elf64_Nhdr header;
  char owner[12];  // "NVIDIA Corp"
  uint16_t version;
  uint16_t source_sm;
};

Elf64_Ehdr header_of(Bytes cubin) {
  const auto header = cubin.read<Elf64_Ehdr>(0, "the ELF header");
  if (!is_elf(cubin.view()) || header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA) {
    cubin.fail_at(0, "this ELF file is not a 64-bit cubin");
  }
  return header;
}

std::vector<Elf64_Shdr> sections_of(Bytes cubin) {
  const Elf64_Ehdr header = header_of(cubin);
  uint32_t count = header.e_shnum;
  // A count that is too large for the ELF header is in the first section's.
  if (count == 0 && header.e_shoff != 0)
    count = cubin.read<Elf64_Shdr>(header.e_shoff, "the section table").sh_size;
  const Bytes table = cubin.slice(header.e_shoff, count * sizeof(Elf64_Shdr), "the section table");
  std::vector<Elf64_Shdr> sections(count);
  for (size_t i = 0; i < count; ++i)
    sections[i] = table.read<Elf64_Shdr>(i * sizeof(Elf64_Shdr), "a section's header");
  return sections;
}

// The names of the symbols that `wanted` accepts.
std::vector<std::string> symbols_of(Bytes cubin, bool (*wanted)(const Elf64_Sym&)) {
  const std::vector<Elf64_Shdr> sections = sections_of(cubin);
  std::vector<std::string> found;
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    if (table.sh_link >= sections.size())
      cubin.fail_at(table.sh_offset, "the symbols have no table of names");
    const Bytes symbols = cubin.slice(table.sh_offset, table.sh_size, "the symbol table");
    const Bytes names =
        cubin.slice(sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size, "the table of names");
    for (uint64_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
      const auto symbol = symbols.read<Elf64_Sym>(at, "a symbol");
      if (!wanted(symbol)) continue;
      const std::string_view rest =
          names.slice(symbol.st_name, names.size() - symbol.st_name, "a name").view();
      found.emplace_back(rest.substr(0, rest.find('\0')));
    }
  }
  return found;
}

bool is_managed_variable(const Elf64_Sym& symbol) {
  return (symbol.st_other & kManagedSymbol) != 0 && ELF64_ST_TYPE(symbol.st_info) != STT_FUNC;
}

bool is_kernel_definition(const Elf64_Sym& symbol) {
  return (symbol.st_other & kKernelSymbol) != 0 && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
         symbol.st_shndx != SHN_UNDEF;
}

unsigned source_sm(Bytes cubin) {
  const Elf64_Ehdr header = header_of(cubin);
  if (header.e_ident[EI_ABIVERSION] < kNotesAbi) return (header.e_flags >> 16) & 0xff;
  for (const Elf64_Shdr& section : sections_of(cubin)) {
    if (section.sh_type != SHT_NOTE || section.sh_size < sizeof(CudaInfoNote)) continue;
    const auto note = cubin.read<CudaInfoNote>(section.sh_offset, "a note");
    if (note.header.n_type == kCudaInfoNote && note.header.n_namesz == sizeof note.owner)
      return note.source_sm;
  }
  return 0;
}

}  // namespace

bool is_elf(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

Result<unsigned> cubin_sm(std::string_view cubin) {
  return attempt([&]() -> unsigned {
    const Elf64_Ehdr header = header_of(Bytes(cubin));
    return (header.e_flags >> (header.e_ident[EI_ABIVERSION] < kNotesAbi ? 0 : 8)) & 0xff;
  });
}

unsigned cubin_source_sm(std::string_view cubin) {
  const auto sm = attempt([&] { return source_sm(Bytes(cubin)); });
  return sm ? *sm : 0;
}

std::optional<std::string> cubin_managed_variable(std::string_view cubin) {
  const std::vector<std::string> names = symbols_of(Bytes(cubin), is_managed_variable);
  return names.empty() ? std::nullopt : std::optional(names.front());
}

Result<std::vector<std::string>> cubin_kernels(std::string_view cubin) {
  return attempt([&] {
    if (sections_of(Bytes(cubin)).empty()) fail(error("a cubin is cut short or damaged"));
    return symbols_of(Bytes(cubin), is_kernel_definition);
  });
}

}  // namespace hkc::ptx
