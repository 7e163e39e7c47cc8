// The kernel does not keep the path of a watch, and a restart needs it.
#include <bits/types/struct_iovec.h>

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

// The kernel fills each buffer by a read of its own, and a marker never fills the first.
long reads_into_several(Call& call) {
  const long size = call();
  if (size <= 0) return size;
  const iovec& first = *call.get<const iovec*>('b');
  if (static_cast<size_t>(size) > first.iov_len) return size;
  return from_raw(
      host::with_held_events(call.fd(), {static_cast<char*>(first.iov_base), first.iov_len}, size));
}

}  // namespace

HKC_WRAPPER(inotify_add_watch, "-p", adds_watch)
HKC_WRAPPER(readv, "fb", reads_into_several)

}  // namespace hkc::hijack
