#include "ptx-inject/fatbin/cubin.h"

#include <elf.h>

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

// From this ABI version on, the SM is the second byte of e_flags, and the source's SM is in a note. Before it
// they are the first and third bytes.
constexpr uint8_t kNotesAbi = 8;
constexpr uint32_t kCudaInfoNote = 1000;
constexpr uint8_t kManagedSymbol = 4;  // In st_other.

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

Bytes section_table(Bytes cubin) {
  const Elf64_Ehdr header = header_of(cubin);
  return cubin.slice(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), "the section table");
}

unsigned source_sm(Bytes cubin) {
  const Elf64_Ehdr header = header_of(cubin);
  if (header.e_ident[EI_ABIVERSION] < kNotesAbi) return (header.e_flags >> 16) & 0xff;
  const Bytes sections = section_table(cubin);
  for (uint64_t at = 0; at < sections.size(); at += sizeof(Elf64_Shdr)) {
    const auto section = sections.read<Elf64_Shdr>(at, "a section's header");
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
  const Bytes whole(cubin);
  const Bytes sections = section_table(whole);
  for (uint64_t at = 0; at < sections.size(); at += sizeof(Elf64_Shdr)) {
    const auto table = sections.read<Elf64_Shdr>(at, "a section's header");
    for (uint64_t next = 0; table.sh_type == SHT_SYMTAB && next < table.sh_size; next += sizeof(Elf64_Sym)) {
      const auto symbol = whole.read<Elf64_Sym>(table.sh_offset + next, "a symbol");
      if ((symbol.st_other & kManagedSymbol) == 0 || ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) continue;
      const auto names = sections.read<Elf64_Shdr>(table.sh_link * sizeof(Elf64_Shdr), "a section's header");
      const std::string_view rest =
          whole.slice(names.sh_offset + symbol.st_name, names.sh_size - symbol.st_name, "a name").view();
      return std::string(rest.substr(0, rest.find('\0')));
    }
  }
  return std::nullopt;
}

}  // namespace hkc::ptx
