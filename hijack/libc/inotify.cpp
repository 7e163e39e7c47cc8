// The kernel does not keep the path of a watch, and a restart needs it.
#include "hijack/libc/hook.h"
#include "src/host/stopped/inotify/held_events.h"
#include "src/host/stopped/inotify/watched_paths.h"

namespace hkc::hijack {
namespace {

long adds_watch(Call& call) {
  const auto watch = static_cast<int>(call());
  if (watch < 0) return watch;
  host::note_watched_path(call.path().path);
  host::make_room_for_events();
  return watch;
}

}  // namespace

HKC_WRAPPER(inotify_add_watch, "-p", adds_watch)

}  // namespace hkc::hijack
