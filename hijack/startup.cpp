// The library's constructor and destructor.
#include "src/checkpoint/startup.h"

#include <cerrno>

#include "hijack/libc/children/deaths.h"
#include "hijack/libc/children/environment.h"
#include "hijack/libc/go/runtime.h"
#include "src/history/recorder/epochs.h"
#include "src/history/repeats/repeats.h"
#include "src/host/exec_hold.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/invited.h"
#include "src/jit/compilers.h"

namespace {

// Triton has a second one, named ptxas-blackwell. Every process runs this, so it calls nothing.
[[gnu::always_inline]] inline bool is_ptxas(char** argv) {
  if (argv == nullptr || argv[0] == nullptr) return false;
  const char* name = argv[0];
  for (const char* at = name; *at != '\0'; ++at) {
    if (*at == '/') name = at + 1;
  }
  return name[0] == 'p' && name[1] == 't' && name[2] == 'x' && name[3] == 'a' && name[4] == 's';
}

[[gnu::constructor]] void on_load(int, char** argv) {
  if (hkc::hijack::is_go_without_libc()) return;
  const int apps_errno = errno;
  const hkc::host::ExecHold hold;
  hkc::host::files::note_inherited();
  hkc::host::files::note_start();
  const bool is_guest = hkc::hijack::join_parent();
  hkc::hijack::find_death_log();
  hkc::checkpoint::start_up(is_guest);
  hkc::hijack::follow_go_system_calls();
  hkc::history::load_repeats();
  hkc::host::accept_invitations();
  if (is_ptxas(argv)) hkc::jit::watch_own_assembly(argv);
  errno = apps_errno;
}

[[gnu::destructor]] void on_unload() {
  hkc::checkpoint::shut_down();
  hkc::history::note_exit();
}

}  // namespace
