#include "restore/memory/vdso.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "src/base/error.h"
#include "src/elf/loaded_object.h"

namespace hkc::restore {
namespace {

[[noreturn]] void not_understood() {
  fail(error("this kernel's vDSO differs from the image's, and cannot stand in for it")
           .advise("restart on the same kernel"));
}

// Offsets, by name.
std::map<std::string, uint64_t> functions_of(std::span<const char> code) {
  const auto vdso = elf::LoadedObject::in_bytes(code);
  if (!vdso) not_understood();
  std::map<std::string, uint64_t> functions;
  for (const auto& function : vdso->defined_functions())
    functions[std::string(function.name)] = function.address - reinterpret_cast<uintptr_t>(code.data());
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
