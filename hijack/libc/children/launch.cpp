#include "hijack/libc/children/launch.h"

#include <pthread.h>

#include "src/history/recorder/recorder.h"
#include "src/host/stopped/files/written.h"
#include "src/sys/io.h"

namespace hkc::hijack {
namespace {

// Before the fork and after it, since an epoch may begin in between.
[[gnu::constructor(101)]] void follow_forks() {
  pthread_atfork(note_launch, note_launch, history::note_forked);
}

}  // namespace

void note_launch() {
  history::note_child();
  host::files::note_unseen_writer();
}

void end_watches() {
  if (!history::is_recording()) return;
  on_spare_stack(0, [] {
    history::settle_watches();
    return 0;
  });
}

void watch_launch(history::Watch& watch, List arguments) {
  const std::span<char* const> all = entries_of(arguments);
  for (const char* argument : all.subspan(all.empty() ? 0 : 1)) watch.add_argument(argument);
  sys::for_each_name("/proc/thread-self/fd", [&](std::string_view name) {
    const int fd = sys::to_number(name);
    if (sys::call(SYS_fcntl, fd, F_GETFD) == 0) watch.add_descriptor(fd);
  });
}

}  // namespace hkc::hijack
