#include "restore/memory/vdso.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "src/base/error.h"

namespace hkc::restore {
namespace {

[[noreturn]] void not_understood() {
  fail(error("this kernel's vDSO differs from the image's, and cannot stand in for it")
           .advise("restart on the same kernel"));
}

template <class T>
T read_at(std::span<const char> code, uint64_t offset) {
  if (offset > code.size() || sizeof(T) > code.size() - offset) not_understood();
  T value;
  std::memcpy(&value, code.data() + offset, sizeof value);
  return value;
}

// Offsets, by name.
std::map<std::string, uint64_t> functions_of(std::span<const char> code) {
  const auto header = read_at<Elf64_Ehdr>(code, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(code, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::map<std::string, uint64_t> functions;
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(code, table.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const Elf64_Shdr home = section(symbol.st_shndx);
      std::string name;
      for (uint64_t letter = section(table.sh_link).sh_offset + symbol.st_name; read_at<char>(code, letter);
           ++letter) {
        name += code[letter];
      }
      functions[name] = symbol.st_value - home.sh_addr + home.sh_offset;
    }
  }
  if (functions.empty()) not_understood();
  return functions;
}

}  // namespace

void redirect_vdso(std::span<char> old_code, std::span<const char> new_code, unsigned long new_address) {
  const auto successors = functions_of(new_code);
  std::map<uint64_t, uint64_t> targets;  // By offset in the old code; a function has several names.
  for (const auto& [name, offset] : functions_of(old_code)) {
    uint64_t& target = targets[offset];
    if (const auto found = successors.find(name); found != successors.end())
      target = new_address + found->second;
  }
  uint64_t free_from = 0;
  for (const auto& [offset, target] : targets) {
    // movabs $value, %rax; then jmp *%rax, or ret.
    unsigned char stub[12] = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};
    const uint64_t value = target ? target : -ENOSYS;
    std::memcpy(stub + 2, &value, sizeof value);
    if (!target) stub[10] = 0xc3;
    if (offset < free_from || offset > old_code.size() - sizeof stub) not_understood();
    std::memcpy(old_code.data() + offset, stub, sizeof stub);
    free_from = offset + sizeof stub;
  }
}

}  // namespace hkc::restore
