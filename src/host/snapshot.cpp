// The ordinary code before and after a Capture.
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/process/memory.h"
#include "src/history/options/options.h"
#include "src/host/cpu.h"
#include "src/host/process.h"
#include "src/host/rseq.h"
#include "src/host/stopped/capture.h"
#include "src/host/stopped/descriptors/own_fd.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/invited.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/syscall.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

[[gnu::constructor(101)]] void note_how_threads_start() {
  find_rseq_layout();
  outset();
}

Restarted take_hand_over(const HandOver& hand_over) {
  Restarted restarted;
  for_each_value(hand_over, [&](auto name, auto value) { restarted.values.emplace(name, value); });
  sys::call(SYS_munmap, hand_over.restorer_start, hand_over.restorer_size);
  return restarted;
}

std::variant<Taken, Restarted> take_snapshot(image::Writer& writer, const SnapshotOptions& options) {
  FileHashCache::prepare();
  std::vector<int> own_descriptors = options.own_descriptors;
  for (const int fd : writer.own_descriptors()) own_descriptors.push_back(fd);
  const uint64_t free_memory = available_memory();
  history::apply_settings(files::start_ns());
  files::Snapshot files({.sockets = settings().sockets,
                         .run_lock = options.run_lock,
                         .free_memory = free_memory,
                         .carry_limit = settings().carry_limit,
                         .epoch = options.epoch});
  if (!files.is_ready()) fail(with_os_error("can't get memory to save the program's files", ENOMEM));

  Capture capture(writer, files,
                  {.free_memory = options.foreground ? 0 : free_memory,
                   .cpu = first_cpu(),
                   .own_descriptors = own_descriptors,
                   .own_memory = options.own_memory,
                   .hooks = options.hooks,
                   .expendable = settings().expendable});
  const Capture::Ending ending = capture.run();
  if (ending == Capture::Ending::taken)
    return Taken{capture.clone(), capture.take_watch_on_clone(), files.history_error()};
  if (ending == Capture::Ending::restarted) return take_hand_over(capture.hand_over());
  fail(ending == Capture::Ending::refused_for_files ? files.refusal() : capture.refusal().error());
}

}  // namespace

// The thread that took the invitation leaves it there once it has released the others.
Restarted await_members_restart() {
  for (;; sys::nap(sys::kMillisecond / 10)) {
    if (const HandOver* hand_over = take_members_hand_over()) return take_hand_over(*hand_over);
  }
}

void Taken::wait() {
  while (writer > 0 && sys::call(SYS_wait4, writer, 0, __WCLONE, 0) == -EINTR) {
  }
  ended.reset();
}

Result<std::variant<Taken, Restarted>> snapshot(image::Writer& writer, const SnapshotOptions& options) {
  return attempt([&] { return take_snapshot(writer, options); });
}

}  // namespace hkc::host
