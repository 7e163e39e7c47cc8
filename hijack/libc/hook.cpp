#include "hijack/libc/hook.h"

#include "src/driver/driver.h"
#include "src/history/moves/moves.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/host/stopped/process/context.h"
#include "src/ids/handlers.h"
#include "src/ids/proc.h"
#include "src/ids/program.h"

// The linker's names for the ends of this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace hkc::hijack {

Caller caller_at(const void* return_address) {
  const auto* code = static_cast<const char*>(return_address);
  if (code >= __ehdr_start && code < __etext) {
    const bool is_handlers = code == ids::hkc_handler_returns ||
                             code == reinterpret_cast<const char*>(host::hkc_return_from_signal);
    return is_handlers ? Caller::app : Caller::hkc;
  }
  if (!driver::contains(code)) return Caller::app;
  // A callback of the app's that ends by jumping to a hook returns to the driver too. But the driver calls
  // that through a pointer of its own, and libc by name: directly, or through its table of imports.
  const std::string_view last(code - 6, 6);
  return last[1] == '\xe8' || last.starts_with("\xff\x15") ? Caller::driver : Caller::app;
}

// By number, for syscall.S.
extern "C" {
constinit std::array<Hook*, kSystemCalls> hkc_system_call_hooks{};
}

extern "C" long hkc_hooked_system_call(int number, long a, long b, long c, long d, long e, long f) {
  return Call(*hkc_system_call_hooks[number], {a, b, c, d, e, f}, caller_at(__builtin_return_address(0)),
              true)
      .run();
}

void Hook::prepare() {
  if (number != kNoSystemCall) hkc_system_call_hooks[number] = this;
}

history::At Call::path(int which) const {
  const std::string_view letters = hook_.shape.letters();
  const size_t index = which == 0 ? letters.find('p') : letters.rfind('p');
  if (index == std::string_view::npos) return {};
  const bool has_folder = index > 0 && letters[index - 1] == 'd';
  return {has_folder ? argument<int>(index - 1) : AT_FDCWD, argument<const char*>(index)};
}

long Call::run_with_paths() {
  host::begin_brief_step();
  const long result = ids::are_virtual() && is_apps() ? run_with_real_ids()
                      : history::has_moves()          ? run_with_moved_paths()
                                                      : hook_.handler(*this);
  host::end_brief_step();
  return result;
}

// Only a first path is likely to lie in /proc, as where a link is made to /proc/PID/fd/N.
[[gnu::noinline]] long Call::run_with_real_ids() {
  ids::ProcPath room;
  const history::At given = path();
  const char* real = ids::real_path(given.folder, given.path, room);
  // The program's path has followed the moves already.
  if (ids::is_program(real) && !follows_links()) real = "/proc/thread-self/exe";
  set('p', real);
  return history::has_moves() && !ids::is_program(real) ? run_with_moved_paths() : hook_.handler(*this);
}

bool Call::follows_links() const { return !has('l') && (get<int>('L') & AT_SYMLINK_NOFOLLOW) == 0; }

// Apart, since the buffers are large for a signal handler's stack.
[[gnu::noinline]] long Call::run_with_moved_paths() {
  std::array<history::PathBuffer, 2> buffers;
  auto* buffer = buffers.begin();
  const std::string_view letters = hook_.shape.letters();
  for (size_t index = 0; index < letters.size(); ++index) {
    const char* path = argument<const char*>(index);
    if ((letters[index] != 'p' && letters[index] != 't') || path == nullptr) continue;
    const bool starts_elsewhere = letters[index] == 't' || (index > 0 && letters[index - 1] == 'd' &&
                                                            argument<int>(index - 1) != AT_FDCWD);
    if (path[0] == '/' || !starts_elsewhere) set_argument(index, history::follow_moves(path, *buffer++));
  }
  return hook_.handler(*this);
}

}  // namespace hkc::hijack
