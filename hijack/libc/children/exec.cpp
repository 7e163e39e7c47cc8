// The exec family.
#include <unistd.h>

#include <cstdarg>

#include "hijack/libc/children/launch.h"
#include "hijack/libc/hook.h"
#include "src/host/claimed_signals.h"
#include "src/host/exec_hold.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {

extern Hook hook_execve, hook_execvpe;

namespace {

// In these shapes, x is the program, a the arguments and e the environment.

long exec(Call& call, const Program* program) {
  const List given = call.get<List>('e');
  return with_lists(program, call.get<List>('a'), given, [&](List arguments, List environment) {
    call.set('a', arguments);
    if (call.is_apps()) call.set('e', environment);
    sys::SignalSet mask = 0;
    sys::call(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
    if (program != nullptr && program->is_seen()) host::hold_over_exec(mask);
    host::ignore_what_the_app_ignores();
    const long result = call();
    host::claim_again();
    sys::set_signal_mask(mask);
    return result;
  });
}

void start_watch(const Program& program, const Call& call) {
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  history::Watch watch(program.path());
  watch_launch(watch, program, call);
  watch.start_for_exec();
  sys::set_signal_mask(mask);
}

// `name` leads to the program, but need not be the call's own way to name it.
[[gnu::noinline]] long exec_with_inheritance(Call& call, const char* name, bool search) {
  const Program program(name, search, call.get<List>('a'), call.get<List>('e'));
  if (name == call.get<const char*>('x')) call.set('x', program.path());
  const bool is_watched = program.exists() && !program.is_seen() && history::is_recording();
  if (is_watched) start_watch(program, call);
  const long result = exec(call, &program);
  if (is_watched) history::hand_over_watch(sys::own_pid(), 0);
  return result;
}

// No checkpoint may come between the choice of the environment and the exec. Nor may an invitation reach the
// new program before it has a handler, so the stop signal stays blocked.
long exec_named(Call& call, const char* name, bool search) {
  const host::ExecPause pause;
  const sys::SignalSet stop = sys::signal_bit(host::kStopSignal);
  sys::SignalSet mask = 0;
  sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &stop, &mask, sizeof mask);
  if (call.is_apps()) note_launch();
  const long result =
      call.is_apps() && needs_following(call.get<List>('e'))
          ? on_lasting_stack(entries_in(call), [&] { return exec_with_inheritance(call, name, search); })
          : exec(call, nullptr);
  sys::set_signal_mask(mask);
  return result;
}

long execs(Call& call) { return exec_named(call, call.get<const char*>('x'), false); }
long execs_from_path(Call& call) { return exec_named(call, call.get<const char*>('x'), true); }

long execs_by_descriptor(Call& call) {
  const char* name = call.get<const char*>('x', "");
  if (name == nullptr || name[0] == '/' || call.fd() == AT_FDCWD) return exec_named(call, name, false);
  const sys::FixedText<PATH_MAX> path("/proc/thread-self/fd/{}{}{}", call.fd(), name[0] == '\0' ? "" : "/",
                                      name);
  return exec_named(call, path.c_str(), false);
}

long with_own_environment(const Call& call, Hook& hook) {
  return call.forward_to(hook, {call.get<long>('x'), call.get<long>('a'), reinterpret_cast<long>(environ)});
}

long execs_here(Call& call) { return with_own_environment(call, hook_execve); }
long execs_here_from_path(Call& call) { return with_own_environment(call, hook_execvpe); }

// Uses no heap: this may be a vfork child.
int exec_list(Hook& hook, const char* program, const char* first, va_list rest, bool has_environment) {
  va_list copy;
  va_copy(copy, rest);
  size_t count = 1;
  for (const char* argument = first; argument; argument = va_arg(copy, const char*)) ++count;
  va_end(copy);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t index = 1; index < count; ++index) arguments[index] = va_arg(rest, char*);
  const List environment = has_environment ? va_arg(rest, List) : environ;
  return hook.run(nullptr, {reinterpret_cast<long>(program), reinterpret_cast<long>(arguments),
                            reinterpret_cast<long>(environment)});
}

}  // namespace

HKC_WRAPPER(execve, "xae", execs)
HKC_FUNCTION(execvpe, "xae", execs_from_path)
HKC_FUNCTION(fexecve, "fae", execs_by_descriptor)
HKC_WRAPPER(execveat, "fxae", execs_by_descriptor)
HKC_FUNCTION(execv, "xa", execs_here)
HKC_FUNCTION(execvp, "xa", execs_here_from_path)

#define HKC_EXEC_LIST(name, hook, has_environment)                             \
  HKC_EXPORT int name(const char* program, const char* first, ...) noexcept {  \
    va_list rest;                                                              \
    va_start(rest, first);                                                     \
    const int result = exec_list(hook, program, first, rest, has_environment); \
    va_end(rest);                                                              \
    return result;                                                             \
  }

HKC_EXEC_LIST(execl, hook_execve, false)
HKC_EXEC_LIST(execle, hook_execve, true)
HKC_EXEC_LIST(execlp, hook_execvpe, false)

}  // namespace hkc::hijack
