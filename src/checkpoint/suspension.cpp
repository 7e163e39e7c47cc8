#include "src/checkpoint/suspension.h"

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

std::optional<Suspension::Failure> Suspension::begin() {
  const void* driver = cuda::driver_code();
  if (driver == nullptr) return std::nullopt;
  const Status watching = attempt([&] {
    holes_.emplace(driver);
    locks_.emplace(driver);
  });
  std::optional<Failure> failure = watching ? suspend() : Failure{watching.error()};
  if (failure) stop_watching();
  return failure;
}

std::optional<Suspension::Failure> Suspension::suspend() {
  if (const Status locked = cuda::lock(); !locked) return Failure{locked.error()};
  if (const Status saved = cuda::suspend(); !saved) {
    // NVIDIA promises nothing about the state that this leaves. Without its mappings, even asking is unsafe.
    const Status sound =
        holes_->devices_are_mapped() ? cuda::recover() : error("it has unmapped a part of its devices");
    if (sound) return Failure{saved.error()};
    return Failure{error("{}, and then {}", saved.error().what, sound.error().what), true};
  }
  if (const Status covered = holes_->cover_unseen(settings().timeout); !covered)
    return Failure{covered.error(), true};
  return std::nullopt;
}

Status Suspension::restarted() { return holes_ ? host::Holes::restarted() : Status(); }

Status Suspension::end(const std::string& gpu_map) {
  if (!holes_) return {};
  Status resumed = cuda::resume(gpu_map);
  stop_watching();
  return resumed;
}

void Suspension::stop_watching() {
  locks_.reset();
  holes_.reset();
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
