// The start and the end of a process's use of the driver.
#include <atomic>
#include <cstdlib>

#include "src/cuda/api/handlers.h"
#include "src/cuda/device.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda {
namespace {

std::atomic<void (*)()> first_use_callback{nullptr};

// Exit handlers and destructors may still use CUDA, while the driver is being taken down under the worker.
// So all that is held goes to the driver now, and nothing is held or frozen again.
void submit_all_at_exit() {
  DeviceLock lock;
  if (!lock.app().is_initialised || lock.freeze().is(Phase::exited) || lock.is_gate_closed_by_this_thread())
    return;
  lock.pass_gate();
  lock.app().is_exiting = true;
  lock.order().force_through(UINT64_MAX);
  api::stop_using_variants(lock);
  lock.freeze().enter(Phase::exited);
  lock.pass_gate_when([&] { return !lock.worker().is_in_any_context() && !lock.worker().is_destroying(); });
}

}  // namespace

void on_first_use(void (*callback)()) { first_use_callback = callback; }

CUresult api::init(DeviceLock& lock, Call& call) {
  if (void (*callback)() = first_use_callback;
      callback != nullptr && !std::exchange(lock.app().has_called_init, true)) {
    lock.in_driver(callback);
    lock.pass_gate();
  }
  std::vector<Error> blockers;
  const CUresult result = lock.in_driver([&, is_first = !lock.app().is_initialised] {
    const CUresult started = driver::forward(call);
    if (started == CUDA_SUCCESS && is_first) blockers = driver_blockers();
    return started;
  });
  if (result != CUDA_SUCCESS || std::exchange(lock.app().is_initialised, true)) return result;
  for (const Error& why : blockers) lock.app().lasting_blockers.emplace(why.what, why);
  lock.app().allows_variants = blockers.empty();
  std::atexit(submit_all_at_exit);  // After the driver's own, so that it runs before them.
  return result;
}

void api::stop_using_variants(DeviceLock& lock) {
  lock.app().allows_variants = false;
  settle(lock, nullptr);
}

}  // namespace hkc::cuda
