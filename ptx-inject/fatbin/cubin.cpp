#include "ptx-inject/fatbin/cubin.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

// From this ABI version on, the SM is the second byte of e_flags, and the source's SM is in a note. Before it
// they are the first and third bytes.
constexpr uint8_t kNotesAbi = 8;
constexpr uint32_t kCudaInfoNote = 1000;
constexpr uint32_t kToolNote = 2000;
// Flags in a symbol's st_other.
constexpr uint8_t kManagedSymbol = 4;
constexpr uint8_t kKernelSymbol = 0x10;

struct CudaInfoNote {
  Elf64_Nhdr header;
  char owner[12];  // "NVIDIA Corp"
  uint16_t version;
  uint16_t source_sm;
};

// The numbers after `version` are offsets into the strings that follow.
struct ToolNote {
  Elf64_Nhdr header;
  char owner[12];
  uint32_t version;
  uint32_t object_name;
  uint32_t tool_name;
  uint32_t tool_version;
  uint32_t tool_branch;
  uint32_t tool_options;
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

std::string_view string_at(Bytes strings, uint64_t offset) {
  const std::string_view rest = strings.slice(offset, strings.size() - offset, "a name").view();
  return rest.substr(0, rest.find('\0'));
}

// Older linkers give shared and uninitialised memory a type of NVIDIA's own, rather than SHT_NOBITS.
bool takes_room(const Elf64_Shdr& section) {
  constexpr uint32_t kGlobal = SHT_LOPROC + 7;
  constexpr uint32_t kLocal = SHT_LOPROC + 9;
  constexpr uint32_t kShared = SHT_LOPROC + 10;
  constexpr uint32_t kReservedShared = SHT_LOPROC + 21;
  const uint32_t type = section.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != kGlobal && type != kLocal && type != kShared &&
         type != kReservedShared;
}

struct NamedSection {
  std::string_view name;
  std::string_view bytes;
  Elf64_Shdr header;
};

std::vector<NamedSection> named_sections_of(Bytes cubin) {
  const std::vector<Elf64_Shdr> sections = sections_of(cubin);
  if (sections.empty()) return {};
  uint32_t of_names = header_of(cubin).e_shstrndx;
  if (of_names == SHN_XINDEX) of_names = sections[0].sh_link;
  if (of_names >= sections.size()) cubin.fail_at(0, "the sections have no table of names");
  const Bytes names =
      cubin.slice(sections[of_names].sh_offset, sections[of_names].sh_size, "the table of names");
  std::vector<NamedSection> named;
  named.reserve(sections.size());
  for (const Elf64_Shdr& each : sections) {
    const std::string_view bytes =
        takes_room(each) ? cubin.slice(each.sh_offset, each.sh_size, "a section").view() : "";
    named.push_back({string_at(names, each.sh_name), bytes, each});
  }
  return named;
}

// The size and the bytes of each, by name.
std::map<std::string_view, std::pair<uint64_t, std::string_view>> loaded_sections_of(Bytes cubin) {
  std::map<std::string_view, std::pair<uint64_t, std::string_view>> loaded;
  for (const NamedSection& each : named_sections_of(cubin)) {
    if ((each.header.sh_flags & SHF_ALLOC) != 0) loaded[each.name] = {each.header.sh_size, each.bytes};
  }
  return loaded;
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
      if (wanted(symbol)) found.emplace_back(string_at(names, symbol.st_name));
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

// The word after each .entry. Parsing would take far longer, and is left until a kernel is launched.
void add_kernel_names(std::string_view text, std::unordered_set<std::string_view>& names) {
  constexpr std::string_view kEntry = ".entry";
  for (size_t at = 0; (at = text.find(kEntry, at)) != std::string_view::npos;) {
    at = std::min(text.find_first_not_of(" \t\r\n", at + kEntry.size()), text.size());
    names.insert(text.substr(at, text.find_first_of(" \t\r\n({;/", at) - at));
  }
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

Status check_ptx_has_kernels(std::string_view cubin, const std::vector<std::string_view>& texts) {
  return attempt([&] {
    std::unordered_set<std::string_view> defined;
    for (const std::string_view text : texts) add_kernel_names(text, defined);
    for (const std::string& kernel : cubin_kernels(cubin).value()) {
      if (!defined.contains(kernel)) fail(error("it lacks the kernel {}", kernel));
    }
  });
}

std::string_view whole_cubin(std::string_view bytes) {
  const Bytes cubin(bytes);
  const Elf64_Ehdr header = header_of(cubin);
  const std::vector<Elf64_Shdr> sections = sections_of(cubin);
  if (sections.empty()) cubin.fail_at(0, "the cubin has no sections");
  uint64_t end = 0;
  const auto cover = [&](uint64_t offset, uint64_t size) {
    end = std::max(end, offset + cubin.slice(offset, size, "the cubin").size());
  };
  cover(header.e_shoff, sections.size() * sizeof(Elf64_Shdr));
  cover(header.e_phoff, uint64_t{header.e_phnum} * header.e_phentsize);
  for (const Elf64_Shdr& section : sections) {
    if (takes_room(section)) cover(section.sh_offset, section.sh_size);
  }
  return bytes.substr(0, end);
}

std::optional<std::string_view> cubin_section(std::string_view cubin, std::string_view name) {
  const std::vector<NamedSection> sections = named_sections_of(Bytes(cubin));
  const auto found = std::ranges::find(sections, name, &NamedSection::name);
  return found == sections.end() ? std::nullopt : std::optional(found->bytes);
}

std::vector<std::string> cubin_assembler_options(std::string_view cubin) {
  const Bytes notes(cubin_section(cubin, ".note.nv.tkinfo").value_or(""));
  std::vector<std::string> options;
  for (uint64_t at = 0; at < notes.size();) {
    const auto note = notes.read<ToolNote>(at, "a note");
    const uint64_t size = offsetof(ToolNote, version) + note.header.n_descsz;
    if (note.header.n_type != kToolNote || note.header.n_namesz != sizeof note.owner || size < sizeof note)
      notes.fail_at(at, "a note is of an unknown kind");
    const Bytes strings = notes.slice(at + sizeof note, size - sizeof note, "a note");
    if (string_at(strings, note.tool_name).starts_with("ptxas"))
      options.emplace_back(string_at(strings, note.tool_options));
    at += (size + 3) / 4 * 4;
  }
  return options;
}

bool cubins_run_alike(std::string_view one, std::string_view other) {
  return loaded_sections_of(Bytes(one)) == loaded_sections_of(Bytes(other));
}

}  // namespace hkc::ptx
