// system() and popen(). glibc's own start the shell and wait for it where no hook sees them, by a pid that a
// restart may change. So these are built on the hooks of posix_spawn and waitpid.
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "hijack/libc/children/launch.h"
#include "hijack/libc/hook.h"

namespace hkc::hijack {

extern Hook hook_posix_spawn, hook_waitpid, hook_kill, hook_close;

namespace {

template <class T>
long word(T* pointer) {
  return reinterpret_cast<long>(pointer);
}

// Returns 0 or an error number.
int start_shell(const Call& call, const char* command, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, pid_t& shell) {
  const char* arguments[] = {"sh", "-c", command, nullptr};
  return static_cast<int>(call.forward_to(
      hook_posix_spawn,
      {word(&shell), word("/bin/sh"), word(actions), word(attributes), word(arguments), word(environ)}));
}

int await_shell(const Call& call, pid_t shell) {
  int status = 0;
  while (call.forward_to(hook_waitpid, {shell, word(&status)}) < 0) {
    if (errno != EINTR) return -1;
  }
  return status;
}

int await_shell_without_cancelling(const Call& call, pid_t shell) {
  int state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  const int status = await_shell(call, shell);
  pthread_setcancelstate(state, nullptr);
  return status;
}

constinit std::mutex shells_mutex;

// The terminal's signals are ignored for as long as any thread is in system().
class TerminalSignals {
 public:
  // Returns those that the shell is to have back.
  sigset_t ignore() {
    const std::scoped_lock turn(shells_mutex);
    struct sigaction ignored = {};
    ignored.sa_handler = SIG_IGN;
    sigset_t to_reset;
    sigemptyset(&to_reset);
    for (size_t index = 0; index < kSignals.size(); ++index) {
      if (users_ == 0) sigaction(kSignals[index], &ignored, &actions_[index]);
      if (actions_[index].sa_handler != SIG_IGN) sigaddset(&to_reset, kSignals[index]);
    }
    ++users_;
    return to_reset;
  }

  void heed() {
    const std::scoped_lock turn(shells_mutex);
    if (--users_ != 0) return;
    for (size_t index = 0; index < kSignals.size(); ++index)
      sigaction(kSignals[index], &actions_[index], nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGQUIT};

  std::array<struct sigaction, kSignals.size()> actions_{};
  int users_ = 0;
};

constinit TerminalSignals terminal_signals;

struct RunningShell {
  const Call& call;
  pid_t pid = 0;
};

void end_shell(void* untyped) {
  const auto& shell = *static_cast<RunningShell*>(untyped);
  shell.call.forward_to(hook_kill, {shell.pid, SIGKILL});
  await_shell_without_cancelling(shell.call, shell.pid);
  terminal_signals.heed();
}

// glibc's way to clean up after a cancellation without unwinding, which libhkc's own runtime can't do.
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);

int run_shell(const Call& call, const char* command) {
  const sigset_t to_reset = terminal_signals.ignore();
  sigset_t childs_end;
  sigset_t mask;
  sigemptyset(&childs_end);
  sigaddset(&childs_end, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &childs_end, &mask);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setsigdefault(&attributes, &to_reset);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  RunningShell shell{call};
  int status = W_EXITCODE(127, 0);
  const int failure = start_shell(call, command, nullptr, &attributes, shell.pid);
  if (failure == 0) {
    _pthread_cleanup_buffer cleanup;
    _pthread_cleanup_push(&cleanup, end_shell, &shell);
    status = await_shell(call, shell.pid);
    _pthread_cleanup_pop(&cleanup, 0);
  }
  terminal_signals.heed();
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if (failure != 0) errno = failure;
  return status;
}

long runs_shell(Call& call) {
  const char* command = call.get<const char*>('b');
  return command != nullptr ? run_shell(call, command) : static_cast<int>(run_shell(call, "exit 0") == 0);
}

// A stream from popen().
struct ShellStream {
  FILE* stream;
  int fd;
  pid_t shell;
  ShellStream* next;
};

constinit std::atomic<ShellStream*> shell_streams = nullptr;

[[gnu::constructor(101)]] void free_shells_mutex_in_children() {
  pthread_atfork(nullptr, nullptr, [] { new (&shells_mutex) std::mutex; });
}

// No shell inherits the pipe of another. Returns 0 or an error number.
int start_shell_on_pipe(const Call& call, ShellStream& made, int shells_end, int shells_number,
                        bool is_inherited) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::scoped_lock turn(shells_mutex);
  int failure = posix_spawn_file_actions_adddup2(&actions, shells_end, shells_number);
  for (const ShellStream* other = shell_streams; other != nullptr && failure == 0; other = other->next) {
    if (other->fd != shells_number) failure = posix_spawn_file_actions_addclose(&actions, other->fd);
  }
  if (failure == 0) failure = start_shell(call, call.get<const char*>('b'), &actions, nullptr, made.shell);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return failure;
  if (is_inherited) sys::call(SYS_fcntl, made.fd, F_SETFD, 0);
  made.next = shell_streams;
  shell_streams = &made;
  return 0;
}

long opens_shell(Call& call) {
  const std::string_view mode = call.get<const char*>('o');
  const auto has = [&](char letter) { return mode.find(letter) != std::string_view::npos; };
  const bool reads = has('r');
  int ends[2];
  int failure = reads == has('w') || mode.find_first_not_of("rwe") != std::string_view::npos
                    ? EINVAL
                    : static_cast<int>(-sys::call(SYS_pipe2, ends, O_CLOEXEC));
  if (failure != 0) return errno = failure, 0;
  const int own_end = ends[reads ? 0 : 1];
  const int shells_number = reads ? STDOUT_FILENO : STDIN_FILENO;
  int shells_end = ends[reads ? 1 : 0];
  // Before glibc 2.29, a copy onto its own number stays close-on-exec.
  if (shells_end == shells_number) {
    shells_end = static_cast<int>(sys::call(SYS_fcntl, shells_number, F_DUPFD_CLOEXEC, 0));
    sys::call(SYS_close, shells_number);
  }
  FILE* const stream = fdopen(own_end, reads ? "r" : "w");
  auto* const made = static_cast<ShellStream*>(calloc(1, sizeof(ShellStream)));
  failure = ENOMEM;
  if (stream != nullptr && made != nullptr) {
    *made = {stream, own_end, 0, nullptr};
    failure = start_shell_on_pipe(call, *made, shells_end, shells_number, !has('e'));
  }
  sys::call(SYS_close, shells_end);
  if (failure == 0) return word(stream);
  stream != nullptr ? fclose(stream) : sys::call(SYS_close, own_end);
  free(made);
  return errno = failure, 0;
}

// The shell behind `stream`, or 0. Its pipe then leaves the list, so no later shell may inherit it.
pid_t take_shell_of(const FILE* stream) {
  if (shell_streams == nullptr) return 0;
  const std::scoped_lock turn(shells_mutex);
  for (ShellStream *entry = shell_streams, *before = nullptr; entry != nullptr;
       before = std::exchange(entry, entry->next)) {
    if (entry->stream != stream) continue;
    before != nullptr ? static_cast<void>(before->next = entry->next) : shell_streams.store(entry->next);
    sys::call(SYS_fcntl, entry->fd, F_SETFD, FD_CLOEXEC);
    const pid_t shell = entry->shell;
    free(entry);
    return shell;
  }
  return 0;
}

// In glibc, fclose() and pclose() are the same, and programs rely on it.
long closes_stream(Call& call) {
  const pid_t shell = take_shell_of(call.argument<FILE*>(0));
  const long result = call();
  if (shell == 0) return result;
  const int status = await_shell_without_cancelling(call, shell);
  return status != 0 ? status : result;
}

}  // namespace

HKC_OWN(system, "b", runs_shell)
HKC_OWN(popen, "bo", opens_shell)
HKC_FUNCTION(fclose, "", closes_stream)
HKC_ALIAS(pclose, fclose)

}  // namespace hkc::hijack
