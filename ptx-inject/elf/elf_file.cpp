#include "ptx-inject/elf/elf_file.h"

#include <ar.h>
#include <gelf.h>

#include <memory>

#include "ptx-inject/fatbin/bytes.h"

namespace hkc::ptx {
namespace {

struct EndElf {
  void operator()(Elf* elf) const { elf_end(elf); }
};
using ElfHandle = std::unique_ptr<Elf, EndElf>;

void require(bool succeeded, std::string_view what) {
  if (!succeeded) fail(error("can't read {}: {}", what, elf_errmsg(-1)));
}

ElfHandle open_elf(std::string_view bytes) {
  elf_version(EV_CURRENT);
  // libelf writes to the image only if asked to update it.
  ElfHandle elf(elf_memory(const_cast<char*>(bytes.data()), bytes.size()));
  require(elf != nullptr, "the ELF file");
  return elf;
}

HostObject read_object(Elf* elf, Bytes bytes) {
  GElf_Ehdr file_header;
  require(gelf_getehdr(elf, &file_header) != nullptr, "the ELF header");
  HostObject object{.linked = file_header.e_type != ET_REL};
  if (file_header.e_shoff == 0) return {object.linked, {{"", bytes.view()}}};  // Stripped of its sections.
  bytes.slice(file_header.e_shoff, uint64_t{file_header.e_shnum} * file_header.e_shentsize,
              "the section table");
  size_t names = 0;
  require(elf_getshdrstrndx(elf, &names) == 0, "the section names");
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    require(gelf_getshdr(section, &header) != nullptr, "a section's header");
    if (header.sh_type != SHT_PROGBITS || (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) != SHF_ALLOC)
      continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    require(name != nullptr, "a section's name");
    object.sections.push_back({name, bytes.slice(header.sh_offset, header.sh_size, "a section").view()});
  }
  return object;
}

std::vector<HostObject> read_archive(Elf* archive, Bytes bytes) {
  std::vector<HostObject> objects;
  uint64_t end = SARMAG;
  for (Elf_Cmd command = ELF_C_READ_MMAP; command != ELF_C_NULL;) {
    const ElfHandle member(elf_begin(-1, command, archive));
    if (member == nullptr) break;
    const Elf_Arhdr* header = elf_getarhdr(member.get());
    require(header != nullptr, "an archive member's header");
    const Bytes contents = bytes.slice(elf_getbase(member.get()), header->ar_size, "an archive member");
    if (elf_kind(member.get()) == ELF_K_ELF) objects.push_back(read_object(member.get(), contents));
    end = elf_getbase(member.get()) + contents.size();
    command = elf_next(member.get());
  }
  if (end + 1 < bytes.size())
    bytes.fail_at(end, "the archive is damaged");  // Members are padded to even sizes.
  return objects;
}

}  // namespace

bool is_archive(std::string_view bytes) { return bytes.starts_with(ARMAG); }

Result<std::vector<HostObject>> read_host_objects(std::string_view file) {
  return attempt([&]() -> std::vector<HostObject> {
    const ElfHandle elf = open_elf(file);
    if (is_archive(file)) return read_archive(elf.get(), Bytes(file));
    return {read_object(elf.get(), Bytes(file))};
  });
}

}  // namespace hkc::ptx
