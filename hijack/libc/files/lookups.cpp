// Calls that take a path and change nothing that the history keeps. They only follow moves.
#include <glob.h>

#include <cstring>

#include "hijack/libc/hook.h"
#include "hijack/libc/ids/proc.h"
#include "src/history/moves/moves.h"

namespace hkc::hijack {
namespace {

using Dlopen = void*(const char*, int);

constinit Next<Dlopen> next_dlopen("dlopen");

constinit Next<int(const char*, int, void*, void*)> first_glob("glob", "GLIBC_2.2.5");

// A program that was built before glibc 2.27 supplies one function too few for the newer version.
long globs(Call& call) {
  const int flags = call.get<int>('o');
  if ((flags & GLOB_ALTDIRFUNC) == 0) return call();
  return first_glob(call.path().path, flags, call.argument<void*>(2), call.argument<void*>(3));
}

constexpr long kFaccessat2 = 439;

// The loader knows a library by the name under which it was loaded, and would take a copy for another.
[[gnu::noinline]] const char* library_name(const char* name) {
  history::PathBuffer buffer;
  if (history::follow_moves(name, buffer) == name) return name;
  if (void* loaded = next_dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(loaded);
    return name;
  }
  dlerror();
  // It is never freed, since dlopen() does not return through here.
  const char* copy = strdup(buffer.data());
  return copy != nullptr ? copy : name;
}

}  // namespace

struct Loading {
  const char* name;
  Dlopen* dlopen;
};

// What dlopen.S jumps to, and with which name.
extern "C" Loading hkc_plan_dlopen(const char* name, const void* caller) {
  if (const char* real = real_library_name(name, caller)) return {real, next_dlopen.find()};
  const bool may_move =
      history::has_moves() && name != nullptr && strchr(name, '/') != nullptr && name[0] != '$';
  return {may_move ? library_name(name) : name, next_dlopen.find()};
}

HKC_WRAPPER(statfs, "p", looks_up)
HKC_FUNCTION(statvfs, "p", looks_up)
HKC_FUNCTION(pathconf, "p", looks_up)

HKC_WRAPPER(access, "p", looks_up)
HKC_FUNCTION(euidaccess, "p", looks_up)
HKC_FUNCTION(faccessat, "dp", looks_up)
HKC_SYSTEM_CALL(faccessat, SYS_faccessat, "dp", looks_up)
HKC_SYSTEM_CALL(faccessat2, kFaccessat2, "dp", looks_up)

HKC_WRAPPER(readlink, "pbn", reads_link)
HKC_WRAPPER(readlinkat, "dpbn", reads_link)
HKC_FUNCTION(__readlink_chk, "pbn", reads_link)
HKC_FUNCTION(__readlinkat_chk, "dpbn", reads_link)
HKC_FUNCTION_OF("GLIBC_2.3", realpath, "pb", resolves_path)
HKC_FUNCTION(__realpath_chk, "pb", resolves_path)
HKC_FUNCTION(canonicalize_file_name, "p", resolves_path)

HKC_WRAPPER(chdir, "p", looks_up)
HKC_FUNCTION(opendir, "p", looks_up)
HKC_FUNCTION(scandir, "pb", scans_folder)
HKC_FUNCTION(scandirat, "dpb", scans_folder)
HKC_FUNCTION_OF("GLIBC_2.27", glob, "po", globs)

HKC_WRAPPER(getxattr, "p", looks_up)
HKC_WRAPPER(lgetxattr, "p", looks_up)
HKC_WRAPPER(listxattr, "p", looks_up)
HKC_WRAPPER(llistxattr, "p", looks_up)
HKC_WRAPPER(removexattr, "p", looks_up)
HKC_WRAPPER(lremovexattr, "p", looks_up)

HKC_ALIAS(statfs64, statfs)
HKC_ALIAS(statvfs64, statvfs)
HKC_ALIAS(eaccess, euidaccess)
HKC_ALIAS(scandir64, scandir)
HKC_ALIAS(scandirat64, scandirat)
HKC_ALIAS(glob64, glob)

}  // namespace hkc::hijack
