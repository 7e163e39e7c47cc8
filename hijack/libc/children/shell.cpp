// system() and popen(), which start the shell inside libc, and the waits for children.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "hijack/libc/children/launch.h"
#include "hijack/libc/hook.h"

namespace hkc::hijack {
namespace {

std::string quoted(std::string_view text) {
  std::string result = "'";
  for (const char letter : text)
    result += letter == '\'' ? std::string_view("'\\''") : std::string_view(&letter, 1);
  return result + "'";
}

// libc gives the shell `environ`. If that lacks something, the shell has to set it and start again. Returns
// that command, from malloc, or null.
[[gnu::noinline]] char* with_inheritance(const char* command) noexcept {
  const Program shell("/bin/sh", false, nullptr, environ);
  if (!shell.is_seen())
    history::note_lost(nullptr, "the job ran a shell command, whose changes hkc could not see");
  std::vector<char*> room(room_for(environ));
  std::string settings;
  for (const std::string_view entry : entries_of(child_environment(environ, shell.needs_preload(), room))) {
    if (std::ranges::none_of(entries_of(environ), [&](const char* present) { return present == entry; }))
      settings += " " + quoted(entry);
  }
  if (settings.empty()) return nullptr;
  return strdup(("export" + settings + "; exec /bin/sh -c " + quoted(command) + " sh").c_str());
}

void end_watches() {
  if (!history::is_recording()) return;
  on_spare_stack(0, [] {
    history::settle_watches();
    return 0;
  });
}

long runs_shell(Call& call) {
  const char* command = call.get<const char*>('b');
  if (command == nullptr || !call.is_apps()) return call();
  note_launch();
  const int before = errno;
  char* longer = nullptr;
  if (needs_following(environ) && !is_inherited_as_it_is(environ)) {
    on_lasting_stack(0, [&] {
      longer = with_inheritance(command);
      return 0;
    });
  }
  errno = before;
  if (longer != nullptr) call.set('b', longer);
  const long result = call();
  free(longer);
  note_launch();  // Again, since an epoch may have begun just before the child did.
  end_watches();
  return result;
}

long waits(Call& call) {
  const long result = call();
  if (static_cast<int>(result) > 0 && call.is_apps()) end_watches();
  return result;
}

// These may return 0 when a child has ended.
long waits_for_status(Call& call) {
  const long result = call();
  if (static_cast<int>(result) >= 0 && call.is_apps()) end_watches();
  return result;
}

}  // namespace

HKC_FUNCTION(system, "b", runs_shell)
HKC_FUNCTION(popen, "b", runs_shell)
HKC_FUNCTION(pclose, "", waits_for_status)
HKC_FUNCTION(waitid, "", waits_for_status)
HKC_FUNCTION(wait, "", waits)
HKC_FUNCTION(waitpid, "", waits)
HKC_FUNCTION(wait3, "", waits)
HKC_WRAPPER(wait4, "", waits)

}  // namespace hkc::hijack
