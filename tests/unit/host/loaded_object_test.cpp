#include "src/elf/loaded_object.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/auxv.h>

#include <cstring>
#include <map>

namespace hkc::elf {
namespace {

using testing::Contains;
using testing::Field;

// By name, as offsets from `start`.
std::map<std::string_view, uintptr_t> offsets_of_functions(const LoadedObject& object, const void* start) {
  std::map<std::string_view, uintptr_t> offsets;
  for (const auto& function : object.defined_functions())
    offsets[function.name] = function.address - reinterpret_cast<uintptr_t>(start);
  return offsets;
}

const char* own_vdso() { return reinterpret_cast<const char*>(getauxval(AT_SYSINFO_EHDR)); }

std::vector<char> copy_of_vdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(own_vdso());
  return {own_vdso(), own_vdso() + header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)};
}

TEST(LoadedObject, KnowsWhatTheProgramImports) {
  const LoadedObject program = LoadedObject::program();
  EXPECT_THAT(program.needed_libraries(), Contains("libc.so.6"));
  EXPECT_THAT(program.undefined_symbols(), Contains(Field(&LoadedObject::Symbol::name, "getauxval")));
  EXPECT_THAT(program.import_slots(), Contains(Field(&LoadedObject::ImportSlot::name, "getauxval")));
}

TEST(LoadedObject, FindsALibrarysFunctionsWhereTheLoaderDoes) {
  for (const auto& [library, name] :
       {std::pair("libc.so.6", "getppid"), std::pair("libstdc++.so.6", "__cxa_demangle")}) {
    const void* function = dlsym(dlopen(library, RTLD_NOW), name);
    const std::optional<LoadedObject> object = LoadedObject::holding(function);
    ASSERT_TRUE(object) << library;
    EXPECT_EQ(offsets_of_functions(*object, function).at(name), 0U);
  }
  const int on_the_stack = 0;
  EXPECT_FALSE(LoadedObject::holding(&on_the_stack));
}

// The loader leaves the vDSO's dynamic table as it was linked.
TEST(LoadedObject, ReadsTheVdsoAndACopyOfIt) {
  const auto expected = offsets_of_functions(LoadedObject::holding(own_vdso()).value(), own_vdso());
  EXPECT_TRUE(expected.contains("__vdso_clock_gettime"));
  const std::vector<char> copy = copy_of_vdso();
  EXPECT_EQ(offsets_of_functions(LoadedObject::in_bytes(copy).value(), copy.data()), expected);
}

// Adds `shift` to the addresses that the functions and their tables were linked at.
void relink(std::vector<char>& object, uint64_t shift) {
  const auto* header = reinterpret_cast<Elf64_Ehdr*>(object.data());
  for (Elf64_Phdr& segment :
       std::span(reinterpret_cast<Elf64_Phdr*>(&object[header->e_phoff]), header->e_phnum)) {
    segment.p_vaddr += shift;
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = reinterpret_cast<Elf64_Dyn*>(&object[segment.p_offset]); entry->d_tag != DT_NULL;
         ++entry) {
      const int64_t tag = entry->d_tag;
      if (tag == DT_SYMTAB || tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH)
        entry->d_un.d_ptr += shift;
    }
  }
  for (const Elf64_Shdr& section :
       std::span(reinterpret_cast<Elf64_Shdr*>(&object[header->e_shoff]), header->e_shnum)) {
    if (section.sh_type != SHT_DYNSYM) continue;
    for (Elf64_Sym& symbol : std::span(reinterpret_cast<Elf64_Sym*>(&object[section.sh_offset]),
                                       section.sh_size / sizeof(Elf64_Sym)))
      symbol.st_value += shift;
  }
}

TEST(LoadedObject, ReadsAVdsoThatIsLinkedAtTheTopAsGvisorsIs) {
  std::vector<char> copy = copy_of_vdso();
  relink(copy, 0xffffffffff700000);
  EXPECT_EQ(offsets_of_functions(LoadedObject::in_bytes(copy).value(), copy.data()),
            offsets_of_functions(LoadedObject::holding(own_vdso()).value(), own_vdso()));
}

TEST(LoadedObject, RefusesBytesThatAreNotAWholeObject) {
  std::vector<char> copy = copy_of_vdso();
  for (const size_t size : {0, 32, 100, 600})
    EXPECT_FALSE(LoadedObject::in_bytes(std::span(copy).first(size))) << size;
  copy[0] = 0;
  EXPECT_FALSE(LoadedObject::in_bytes(copy));
}

}  // namespace
}  // namespace hkc::elf
