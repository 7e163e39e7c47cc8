#include "hijack/libc/children/launch.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>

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

// Linux adds up the blocks of all children, so one child's are known only if no other wait overlaps.
static constinit std::atomic<uint64_t> waits_begun{0};
static constinit std::atomic<uint64_t> waits_ended{0};

long wait_and_settle(Call& call, long (*wait)(Call&), long least) {
  if (!call.is_apps()) return wait(call);
  const uint64_t serial = waits_begun++;
  const bool counts = serial == waits_ended && history::is_recording();
  const uint64_t before = counts ? history::dirtied_blocks(RUSAGE_CHILDREN) : 0;
  const long result = wait(call);
  const uint64_t after = counts ? history::dirtied_blocks(RUSAGE_CHILDREN) : 0;
  const uint64_t blocks = waits_begun == serial + 1 ? after - std::min(before, after) : 0;
  ++waits_ended;
  if (result < least || !history::is_recording()) return result;
  on_spare_stack(0, [blocks] {
    history::settle_watches(blocks);
    return 0;
  });
  return result;
}

void watch_launch(history::Watch& watch, const Program& program, const Call& call) {
  const std::span<char* const> all = entries_of(call.get<List>('a'));
  for (const char* argument : all.subspan(all.empty() ? 0 : 1)) {
    watch.add_argument(argument);
    watch.add_mentions(argument);
  }
  for (const char* entry : entries_of(call.get<List>('e'))) watch.add_mentions(entry);
  watch.add_mentions_in(program.path());
  sys::for_each_name("/proc/thread-self/fd", [&](std::string_view name) {
    const int fd = sys::to_number(name);
    if (sys::call(SYS_fcntl, fd, F_GETFD) == 0) watch.add_descriptor(fd);
  });
}

}  // namespace hkc::hijack
