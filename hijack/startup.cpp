// The library's constructor and destructor.
#include "src/checkpoint/startup.h"

#include <cerrno>

#include "hijack/libc/children/environment.h"
#include "src/history/repeats/repeats.h"
#include "src/host/claimed_signals.h"
#include "src/host/exec_hold.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/files/written.h"

namespace {

[[gnu::constructor]] void on_load() {
  const int apps_errno = errno;
  const hkc::host::ExecHold hold;
  hkc::host::files::note_inherited();
  hkc::host::files::note_start();
  const bool is_guest = hkc::hijack::join_parent();
  is_guest ? hkc::host::follow_job_settings() : hkc::checkpoint::start_up();
  hkc::history::load_repeats();
  errno = apps_errno;
}

[[gnu::destructor]] void on_unload() { hkc::checkpoint::shut_down(); }

}  // namespace
