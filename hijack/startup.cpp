// The library's constructor and destructor.
#include "src/checkpoint/startup.h"

#include <cerrno>

#include "src/host/stopped/descriptors/inherited.h"

namespace {

[[gnu::constructor]] void on_load() {
  const int apps_errno = errno;
  hkc::host::files::note_inherited();
  hkc::checkpoint::start_up();
  errno = apps_errno;
}

[[gnu::destructor]] void on_unload() { hkc::checkpoint::shut_down(); }

}  // namespace
