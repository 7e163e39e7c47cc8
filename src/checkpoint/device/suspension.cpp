#include "src/checkpoint/device/suspension.h"

#include <unistd.h>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/backends/backup.h"
#include "src/host/own_threads.h"
#include "src/sys/fd_turns.h"

namespace hkc::checkpoint {
namespace {

Status suspend_for_good() {
  return attempt([] {
    // After a failed Unlock, all other calls would wait for ever.
    if (!cuda::is_locked()) {
      cuda::spare_host_memory().value();
      // If this fails, the driver saves that memory too.
      static_cast<void>(cuda::MemoryBackup().discard());
      cuda::lock().value();
    }
    cuda::suspend().value();
  });
}

void leave_if_restored(Status (*leave)()) {
  static bool tried = false;
  if (!cuda::has_restored_context() || std::exchange(tried, true)) return;
  if (const Status left = leave(); !left)
    log_warning("the program ends with a context that the driver has restored: {}", left.error().what);
}

}  // namespace

void Suspension::begin() {
  const void* driver = cuda::driver_code();
  if (driver == nullptr) return;
  holes_.emplace(driver);
  cuda::lock().value();
  // From here on even an exception, such as std::bad_alloc, must leave a state that end() knows.
  if (const Status saved = attempt([] { cuda::suspend().value(); }); !saved) recover_from(saved.error());
  suspended_ = true;
  if (const Status covered = attempt([&] { holes_->cover_unseen(settings().timeout).value(); }); !covered) {
    loss_ = covered.error();
    fail(*loss_);
  }
}

// NVIDIA promises nothing about the state that a failure leaves. Without its mappings, even asking is unsafe.
void Suspension::recover_from(const Error& failure) {
  const Status sound = attempt([&] {
    if (!holes_->devices_are_mapped()) fail(error("it has unmapped a part of its devices"));
    cuda::recover().value();
  });
  if (!sound) loss_ = error("{}, and then {}", failure.what, sound.error().what);
  fail(loss_.value_or(failure));
}

void Suspension::restarted() {
  if (suspended_) host::Holes::restarted().value();
}

void Suspension::end(const std::string& gpu_map) {
  const Status resumed = attempt([&] {
    if (loss_) fail(*loss_);
    if (std::exchange(suspended_, false)) cuda::resume(gpu_map).value();
  });
  holes_.reset();
  resumed.value();
}

Status Suspension::try_to_end(const std::string& gpu_map) {
  if (suspended_) {
    Status resumed = cuda::resume(gpu_map);
    if (!resumed && cuda::is_still_suspended()) return resumed;
    suspended_ = false;
    if (!resumed) loss_ = resumed.error();
  }
  end(gpu_map);
  return {};
}

Status leave_gpu() {
  const Result<image::DeviceSummary> frozen = cuda::freeze(settings().timeout);
  return frozen ? suspend_for_good() : frozen.error();
}

void end_process(int status) {
  // On an app's thread, this is a rank that can't join its job.
  if (sys::on_own_thread) leave_if_restored(leave_gpu);
  _exit(status);
}

void leave_frozen_gpu() { leave_if_restored(suspend_for_good); }

}  // namespace hkc::checkpoint
