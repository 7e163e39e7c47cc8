// The dynamic tables of a program or library that is in memory: what it needs, imports and defines.
//
// hkc reads ELF files with libelf. That can't read a loaded object, whose section headers are not in memory
// and whose tables the loader has rewritten.
#pragma once

#include <elf.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace hkc::elf {

// It and all that it returns are valid while the object stays loaded. A table that is missing, or that lies
// outside the object, counts as empty.
class LoadedObject {
 public:
  struct Symbol {
    std::string_view name;
    uintptr_t address = 0;
    bool is_weak = false;
  };
  // An entry of the global offset table.
  struct ImportSlot {
    std::string_view name;
    void** address = nullptr;
  };

  // The program comes first. No object is unloaded during the call.
  static void for_each(const std::function<void(const LoadedObject&)>& visit);
  static LoadedObject program();
  static std::optional<LoadedObject> holding(const void* address);
  // An object that the loader does not know, such as a copy of a vDSO. Nothing unless it lies within `bytes`.
  static std::optional<LoadedObject> in_bytes(std::span<const char> bytes);
  // Rises whenever an object is loaded.
  static uint64_t load_count();

  bool holds(uintptr_t address, uint64_t size) const;
  std::vector<std::string_view> needed_libraries() const;
  std::vector<Symbol> undefined_symbols() const;
  std::vector<Symbol> defined_functions() const;
  std::vector<ImportSlot> import_slots() const;

  // Stores a pointer in the object's data, even where the loader has made that read-only. False, with errno,
  // if it can't.
  bool replace(void** slot, void* value) const;
  // Several in a row, which must be all read-only or all writable.
  bool replace(void** first, std::span<void* const> values) const;

 private:
  LoadedObject(uintptr_t base, std::span<const Elf64_Phdr> segments) : base_(base), segments_(segments) {}

  bool is_read_only(uintptr_t address) const;
  template <class T>
  std::span<const T> array_at(uintptr_t address, uint64_t count) const;

  std::span<const Elf64_Dyn> dynamic_table() const;
  uint64_t value_of(int64_t tag) const;
  uintptr_t address_of(int64_t tag) const;

  uint64_t symbol_count() const;
  std::span<const Elf64_Sym> symbols(uint64_t count) const;
  std::string_view names() const;
  Symbol describe(const Elf64_Sym& symbol, std::string_view all_names) const;

  uintptr_t base_;  // What the loader adds to the addresses in the file.
  std::span<const Elf64_Phdr> segments_;
};

}  // namespace hkc::elf
