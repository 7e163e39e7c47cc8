// exec resets handlers, so a request that came before the new program's libhkc.so has started would kill it.
// The claimed signals stay blocked until then.
#include <alloca.h>
#include <unistd.h>

#include <cstdarg>
#include <string_view>

#include "hijack/libc/next.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {
namespace {

using List = char* const*;
using Exec = int(const char*, List, List);

constinit Next<Exec> next_execve("execve");
constinit Next<Exec> next_execvpe("execvpe");
constinit Next<int(int, List, List)> next_fexecve("fexecve");

[[gnu::constructor(101)]] void find_functions() { find_all(next_execve, next_execvpe, next_fexecve); }

bool preloads_hkc(List environment) {
  for (; environment && *environment; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with("LD_PRELOAD=") && entry.find("libhkc") != std::string_view::npos) return true;
  }
  return false;
}

template <class Next, class Program>
int exec(Next& next, Program program, List arguments, List environment) {
  const sys::SignalSet held = preloads_hkc(environment) ? host::claimed_signals() : 0;
  sys::SignalSet mask = 0;
  sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &held, &mask, sizeof mask);
  const int result = next(program, arguments, environment);
  sys::set_signal_mask(mask);
  return result;
}

// Uses no heap: this may be a vfork child.
int exec_list(Next<Exec>& next, const char* program, const char* first, va_list rest, bool has_environment) {
  va_list copy;
  va_copy(copy, rest);
  size_t count = 1;
  for (const char* argument = first; argument; argument = va_arg(copy, const char*)) ++count;
  va_end(copy);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t index = 1; index < count; ++index) arguments[index] = va_arg(rest, char*);
  return exec(next, program, arguments, has_environment ? va_arg(rest, List) : environ);
}

}  // namespace

HKC_EXPORT int execve(const char* path, List arguments, List environment) noexcept {
  return exec(next_execve, path, arguments, environment);
}

HKC_EXPORT int execvpe(const char* file, List arguments, List environment) noexcept {
  return exec(next_execvpe, file, arguments, environment);
}

HKC_EXPORT int fexecve(int fd, List arguments, List environment) noexcept {
  return exec(next_fexecve, fd, arguments, environment);
}

HKC_EXPORT int execv(const char* path, List arguments) noexcept { return execve(path, arguments, environ); }
HKC_EXPORT int execvp(const char* file, List arguments) noexcept { return execvpe(file, arguments, environ); }

#define HKC_EXEC_LIST(name, next, has_environment)                             \
  HKC_EXPORT int name(const char* program, const char* first, ...) noexcept {  \
    va_list rest;                                                              \
    va_start(rest, first);                                                     \
    const int result = exec_list(next, program, first, rest, has_environment); \
    va_end(rest);                                                              \
    return result;                                                             \
  }

HKC_EXEC_LIST(execl, next_execve, false)
HKC_EXEC_LIST(execle, next_execve, true)
HKC_EXEC_LIST(execlp, next_execvpe, false)

}  // namespace hkc::hijack
