// Living beside a sanitizer.
//
// Its versions of memcpy and the like check their arguments and take locks. hkc reads all of the program's
// memory, in clones and threads that the sanitizer knows nothing of, so its own calls must go straight to
// libc.
#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "hijack/libc/hook.h"
#include "src/elf/loaded_object.h"

namespace hkc::hijack {
namespace {

// Memory may pass between hkc and libc, so both must use one allocator. The sanitizer must also see every
// thread.
bool stays_with_sanitizer(std::string_view name) {
  constexpr std::array<std::string_view, 9> kNames{
      "free", "strdup", "strndup", "realpath", "exit", "_exit", "posix_memalign", "__cxa_atexit", "fork"};
  return std::ranges::count(kNames, name) != 0 || name.ends_with("alloc") || name.starts_with("pthread_") ||
         name.starts_with("dl");
}

// A sanitizer that is linked statically shows no name of its own, but each kind defines memcpy.
[[gnu::constructor(101)]] void bypass_sanitizer() {
  const auto definer = elf::LoadedObject::holding(reinterpret_cast<const void*>(memcpy));
  if (!definer || definer->holds(reinterpret_cast<uintptr_t>(gnu_get_libc_version), 1)) return;
  is_beside_sanitizer = true;
  const auto own = elf::LoadedObject::holding(reinterpret_cast<const void*>(bypass_sanitizer));
  void* const libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  if (!own || libc == nullptr) return;
  const std::vector<elf::LoadedObject::Symbol> functions = definer->defined_functions();
  for (const auto& [name, slot] : own->import_slots()) {
    if (stays_with_sanitizer(name) ||
        std::ranges::count(functions, name, &elf::LoadedObject::Symbol::name) == 0)
      continue;
    if (void* plain = dlsym(libc, std::string(name).c_str())) own->replace(slot, plain);
  }
  dlerror();
}

}  // namespace

// AddressSanitizer wants to be the first library, so that its malloc wins. libhkc has none.
HKC_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace hkc::hijack
