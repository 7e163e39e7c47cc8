#include "tools/hkc/run/program_file.h"

#include <fcntl.h>
#include <gelf.h>

#include <memory>

#include "src/base/file.h"

namespace hkc::cli {
namespace {

std::string string_at(Elf* elf, const GElf_Shdr& section, size_t offset) {
  const char* text = elf_strptr(elf, section.sh_link, offset);
  return text == nullptr ? "" : text;
}

ranks::Imports read_imports(Elf* elf) {
  ranks::Imports imports;
  for (Elf_Scn* each = elf_nextscn(elf, nullptr); each != nullptr; each = elf_nextscn(elf, each)) {
    GElf_Shdr section{};
    if (gelf_getshdr(each, &section) == nullptr || section.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(each, nullptr);
    GElf_Dyn entry{};
    for (int index = 0; gelf_getdyn(data, index, &entry) != nullptr; ++index) {
      if (entry.d_tag == DT_NEEDED) imports.libraries.push_back(string_at(elf, section, entry.d_un.d_val));
    }
  }
  return imports;
}

bool has_section(Elf* elf, std::string_view name) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return false;
  for (Elf_Scn* each = elf_nextscn(elf, nullptr); each != nullptr; each = elf_nextscn(elf, each)) {
    GElf_Shdr section{};
    const char* own =
        gelf_getshdr(each, &section) == nullptr ? nullptr : elf_strptr(elf, names, section.sh_name);
    if (own != nullptr && own == name) return true;
  }
  return false;
}

bool has_soname(Elf* elf, const GElf_Phdr& dynamic) {
  Elf_Data* data = elf_getdata_rawchunk(elf, dynamic.p_offset, dynamic.p_filesz, ELF_T_DYN);
  GElf_Dyn entry{};
  for (int index = 0; gelf_getdyn(data, index, &entry) != nullptr && entry.d_tag != DT_NULL; ++index) {
    if (entry.d_tag == DT_SONAME) return true;
  }
  return false;
}

// The loader itself has no interpreter either, but it has a SONAME.
bool is_static_program(Elf* elf) {
  size_t count = 0;
  if (gelf_getclass(elf) != ELFCLASS64 || elf_getphdrnum(elf, &count) != 0) return false;
  for (size_t index = 0; index < count; ++index) {
    GElf_Phdr segment{};
    if (gelf_getphdr(elf, index, &segment) == nullptr || segment.p_type == PT_INTERP) return false;
    if (segment.p_type == PT_DYNAMIC && has_soname(elf, segment)) return false;
  }
  return true;
}

}  // namespace

ProgramFile ProgramFile::read(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  if (!file) return {};
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file->get(), ELF_C_READ, nullptr), elf_end);
  if (elf_kind(elf.get()) != ELF_K_ELF) return {};
  return {is_static_program(elf.get()), has_section(elf.get(), ".note.go.buildid"), read_imports(elf.get())};
}

}  // namespace hkc::cli
