#include "src/checkpoint/device/suspend_at_exit.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/checkpoint/device/suspension.h"
#include "src/cuda/device.h"

namespace hkc::checkpoint {
namespace {

void (*end_all_checkpoints)() = nullptr;

void suspend_and_exit(int status, void*) {
  if (!settings().suspend_at_exit) return;
  end_all_checkpoints();
  // A forked child inherits the handler, but not the context.
  if (!cuda::has_restored_context()) return;
  std::fflush(nullptr);
  const Status left = leave_gpu();
  if (left) {
    log_debug("suspended before the exit");
    _exit(status);
  }
  log_error(
      "the program has exited with status {}, but can't be suspended: {}; process {} stays until it is "
      "killed, which may hang this machine",
      status, left.error().what, getpid());
  while (true) pause();
}

// exit() runs the destructors of thread-local objects before any handler. A checkpoint in progress ends here,
// so that it arms its handler in time to be the first.
struct CheckpointAwaiter {
  ~CheckpointAwaiter() { end_all_checkpoints(); }
};

}  // namespace

void prepare_suspend_at_exit(void (*end_checkpoints)()) {
  end_all_checkpoints = end_checkpoints;
  if (!settings().suspend_at_exit) return;
  thread_local const CheckpointAwaiter awaiter;
}

// Handlers run newest first, so each call puts this one ahead of those that the program has added since.
void arm_suspend_at_exit() {
  if (settings().suspend_at_exit && cuda::has_restored_context()) on_exit(suspend_and_exit, nullptr);
}

}  // namespace hkc::checkpoint
