// Notes the files that the app opens for appending, and keeps hkc's own opens out of its way. glibc's fopen
// does not go through its open.
#undef _FORTIFY_SOURCE
#include <fcntl.h>

#include <cstdarg>
#include <cstdio>
#include <type_traits>

#include "hijack/libc/next.h"
#include "src/driver/driver.h"
#include "src/host/own_threads.h"
#include "src/host/stopped/files/appended.h"
#include "src/sys/fd_turns.h"

// The linker's names for the ends of this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace hkc::hijack {
namespace {

constinit Next<int(const char*, int, ...)> next_open("open");
constinit Next<int(int, const char*, int, ...)> next_openat("openat");
constinit Next<int(const char*, int)> next_open_2("__open_2");
constinit Next<int(int, const char*, int)> next_openat_2("__openat_2");
constinit Next<FILE*(const char*, const char*)> next_fopen("fopen");
constinit Next<FILE*(const char*, const char*, FILE*)> next_freopen("freopen");

[[gnu::constructor(101)]] void find_functions() {
  find_all(next_open, next_openat, next_open_2, next_openat_2, next_fopen, next_freopen);
}

// Apart, so that its clean-up is in no frame of the app's threads.
template <class Open>
[[gnu::noinline]] int open_high(Open open) {
  return sys::make_high(open);
}

bool is_ours(const void* caller) {
  const auto* address = static_cast<const char*>(caller);
  return address >= __ehdr_start && address < __etext;
}

// Nothing here may need unwinding, since the thread can be cancelled in `open`.
template <class Open>
auto in_turn(const void* caller, Open open) {
  if (sys::on_own_thread) {
    if constexpr (std::is_same_v<decltype(open()), int>) {
      if (is_ours(caller)) return open_high(open);
    }
    return open();
  }
  bool force = false;
  for (int naps = 0; !sys::try_apps_turn(sys::AppCall::opens, force);) force = !sys::await_apps_turn(naps);
  const auto opened = open();
  sys::end_apps_turn(sys::AppCall::opens);
  return opened;
}

bool appends(int flags) { return (flags & O_APPEND) != 0 && (flags & O_ACCMODE) != O_RDONLY; }
bool appends(const char* mode) { return mode[0] == 'a'; }
int descriptor_of(int fd) { return fd; }
int descriptor_of(FILE* file) { return file != nullptr ? fileno(file) : -1; }

// `how` is the flags or the mode with which `open` opens `path`.
template <class How, class Open>
auto noted(int folder, const char* path, How how, const void* caller, Open open) {
  // hkc's logs and the driver's cache are not the app's output.
  if (!appends(how) || is_ours(caller) || driver::contains(caller)) return in_turn(caller, open);
  const bool created = host::files::is_yet_to_be_created(folder, path);
  const auto opened = in_turn(caller, open);
  if (const int fd = descriptor_of(opened); fd >= 0) host::files::note_appended(fd, created);
  return opened;
}

mode_t mode_for(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

}  // namespace

HKC_EXPORT int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_for(flags, rest);
  va_end(rest);
  return noted(AT_FDCWD, path, flags, __builtin_return_address(0),
               [&] { return next_open(path, flags, mode); });
}

HKC_EXPORT int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_for(flags, rest);
  va_end(rest);
  return noted(folder, path, flags, __builtin_return_address(0),
               [&] { return next_openat(folder, path, flags, mode); });
}

HKC_EXPORT int __open_2(const char* path, int flags) {
  return noted(AT_FDCWD, path, flags, __builtin_return_address(0), [&] { return next_open_2(path, flags); });
}

HKC_EXPORT int __openat_2(int folder, const char* path, int flags) {
  return noted(folder, path, flags, __builtin_return_address(0),
               [&] { return next_openat_2(folder, path, flags); });
}

HKC_EXPORT FILE* fopen(const char* path, const char* mode) {
  return noted(AT_FDCWD, path, mode, __builtin_return_address(0), [&] { return next_fopen(path, mode); });
}

HKC_EXPORT FILE* freopen(const char* path, const char* mode, FILE* file) {
  return noted(AT_FDCWD, path, mode, __builtin_return_address(0),
               [&] { return next_freopen(path, mode, file); });
}

// On x86-64 these are the same functions.
HKC_EXPORT __attribute__((alias("open"))) int open64(const char*, int, ...);
HKC_EXPORT __attribute__((alias("openat"))) int openat64(int, const char*, int, ...);
HKC_EXPORT __attribute__((alias("__open_2"))) int __open64_2(const char*, int);
HKC_EXPORT __attribute__((alias("__openat_2"))) int __openat64_2(int, const char*, int);
HKC_EXPORT __attribute__((alias("fopen"))) FILE* fopen64(const char*, const char*);
HKC_EXPORT __attribute__((alias("freopen"))) FILE* freopen64(const char*, const char*, FILE*);

}  // namespace hkc::hijack
