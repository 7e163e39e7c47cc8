// Redirects one library's calls of other libraries' functions, by rewriting its global offset table.
//
// Unlike a symbol that libhkc.so exports, this tells that library's calls from all others, costs the rest of
// the program nothing, and also works if the program or RTLD_DEEPBIND puts another definition first.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "src/elf/loaded_object.h"

namespace hkc::host {

struct Import {
  template <class Function>
  Import(std::string_view symbol, Function* function)
      : name(symbol), replacement(reinterpret_cast<void*>(function)) {}

  std::string_view name;
  void* replacement;
};

// The redirection lasts as long as this object, in a restarted process too. A call that has begun by then may
// still reach the replacement afterwards.
class RedirectedImports {
 public:
  // `inside` is any address in the library. Names that it does not import are passed over. fail()s if the
  // table can't be written.
  RedirectedImports(const void* inside, std::initializer_list<Import> imports);
  RedirectedImports(const RedirectedImports&) = delete;
  RedirectedImports& operator=(const RedirectedImports&) = delete;
  ~RedirectedImports() { put_back(); }

 private:
  struct Slot {
    void** address;
    void* original;
  };

  void put_back();

  std::optional<elf::LoadedObject> library_;
  std::vector<Slot> slots_;
};

}  // namespace hkc::host
