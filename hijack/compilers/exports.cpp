// For programs that are linked to NVRTC or nvJitLink.
//
// Each hook is exported only under the symbol version of one library, and not as the default. So a reference
// binds to it only if that library is there, and dlsym never finds it: Python's bindings ask dlsym whether
// they have yet to load the library.
#include <dlfcn.h>
#include <link.h>

#include <string>
#include <vector>

#include "hijack/compilers/hooks.h"
#include "hijack/export.h"

namespace hkc::hijack {
namespace {

// NVRTC_ERROR_INVALID_PROGRAM and NVJITLINK_ERROR_PTX_COMPILE.
constexpr int kLibraryIsGone = 4;

void* find_through(const char* path, const char* name, const char* version) {
  void* handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = dlvsym(handle, name, version);
  dlclose(handle);
  return found;
}

std::vector<std::string> loaded_compilers() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* object, size_t, void* list) {
    if (std::string_view(object->dlpi_name).find("libnv") != std::string_view::npos)
      static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

// What the reference would have bound to: in the global scope, or else among the caller's own libraries.
// After a tail call the caller is another, and any copy of that version has to do.
void* find_real(const char* name, const char* version, const void* caller) {
  if (void* found = dlvsym(RTLD_NEXT, name, version)) return found;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(find_real), &own);
  const auto is_real = [&](void* found) {
    Dl_info place{};
    return found != nullptr && dladdr(found, &place) != 0 && place.dli_fbase != own.dli_fbase;
  };
  std::vector<std::string> paths = loaded_compilers();
  paths.insert(paths.begin(), version);  // It is also the library's soname.
  if (Dl_info place{}; dladdr(caller, &place) != 0) paths.insert(paths.begin(), place.dli_fname);
  for (const std::string& path : paths) {
    if (void* found = find_through(path.c_str(), name, version); is_real(found)) return found;
  }
  return nullptr;
}

[[gnu::noinline]] int call_watched(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                                   const char* name, const char* version, const void* caller) {
  void* real = find_real(name, version, caller);
  dlerror();
  return real == nullptr ? kLibraryIsGone : watcher_of(name)(real, {a, b, c, d, e});
}

}  // namespace
}  // namespace hkc::hijack

// exports.map declares the versions, and hides the names that start with hkc_versioned_.
#define HKC_VERSIONED(name, tag, version)                                                         \
  HKC_EXPORT int hkc_versioned_##name##tag(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,    \
                                           uintptr_t e) {                                         \
    return hkc::hijack::call_watched(a, b, c, d, e, #name, version, __builtin_return_address(0)); \
  }                                                                                               \
  asm(".symver hkc_versioned_" #name #tag ", " #name "@" version);

#define HKC_NVRTC(tag, version)                    \
  HKC_VERSIONED(nvrtcCompileProgram, tag, version) \
  HKC_VERSIONED(nvrtcGetCUBIN, tag, version)       \
  HKC_VERSIONED(nvrtcDestroyProgram, tag, version)

#define HKC_JIT_LINK(prefix, suffix, major)                                       \
  HKC_VERSIONED(prefix##Create##suffix, major, "libnvJitLink.so." #major)         \
  HKC_VERSIONED(prefix##AddData##suffix, major, "libnvJitLink.so." #major)        \
  HKC_VERSIONED(prefix##AddFile##suffix, major, "libnvJitLink.so." #major)        \
  HKC_VERSIONED(prefix##GetLinkedCubin##suffix, major, "libnvJitLink.so." #major) \
  HKC_VERSIONED(prefix##Destroy##suffix, major, "libnvJitLink.so." #major)

// The header of each release has names of its own.
#define HKC_JIT_LINK_RELEASE(major, minor) HKC_JIT_LINK(__nvJitLink, _##major##_##minor, major)
#define HKC_JIT_LINK_RELEASES(major) \
  HKC_JIT_LINK(nvJitLink, , major)   \
  HKC_JIT_LINK_RELEASE(major, 0)     \
  HKC_JIT_LINK_RELEASE(major, 1)     \
  HKC_JIT_LINK_RELEASE(major, 2)     \
  HKC_JIT_LINK_RELEASE(major, 3)     \
  HKC_JIT_LINK_RELEASE(major, 4)     \
  HKC_JIT_LINK_RELEASE(major, 5)     \
  HKC_JIT_LINK_RELEASE(major, 6)     \
  HKC_JIT_LINK_RELEASE(major, 7)     \
  HKC_JIT_LINK_RELEASE(major, 8)     \
  HKC_JIT_LINK_RELEASE(major, 9)

HKC_NVRTC(12, "libnvrtc.so.12")
HKC_NVRTC(13, "libnvrtc.so.13")
HKC_JIT_LINK_RELEASES(12)
HKC_JIT_LINK_RELEASES(13)
