#include "src/checkpoint/sequence.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/checkpoint/mpi_job.h"
#include "src/checkpoint/report.h"
#include "src/checkpoint/suspend_at_exit.h"
#include "src/checkpoint/suspension.h"
#include "src/cuda/backends/backup.h"
#include "src/cuda/device.h"
#include "src/jobs/gpu_fault.h"
#include "src/store/store.h"

namespace hkc::checkpoint {
namespace {

using Snapshot = std::variant<host::Taken, host::Restarted>;

// Thaws the device on every way out.
class Frozen {
 public:
  explicit Frozen(image::DeviceSummary& summary) {
    fault_point("checkpoint.freeze").value();
    summary = cuda::freeze(settings().timeout).value();
  }
  Frozen(const Frozen&) = delete;
  Frozen& operator=(const Frozen&) = delete;
  ~Frozen() { thaw(); }

  void thaw() {
    if (std::exchange(frozen_, false)) cuda::thaw();
  }

 private:
  bool frozen_ = true;
};

[[noreturn]] void exit_without_device(const Error& why, bool image_is_safe) {
  log_error("the driver will not run the program again: {}; {}", why.message(),
            image_is_safe ? "go on from that image with hkc-restart" : "its earlier images are unchanged");
  leave_frozen_gpu();
  _exit(image_is_safe ? kExitCheckpointed : kExitFailure);
}

// A supervisor must be able to tell this from a request to exit, and from a restart that was refused.
[[noreturn]] void lose_device(const Error& why, bool image_is_safe) {
  leave_frozen_gpu();  // The report may end the process.
  jobs::report_gpu_fault("the driver did not give the GPU back: " + why.what);
  exit_without_device(why, image_is_safe);
}

// What staging device memory may take. The buffers need room too, and so does a snapshot in the background.
uint64_t room_for_staging(uint64_t spare) {
  constexpr uint64_t kBuffers = 256 << 20;
  return spare - std::min(spare, host::likely_image_bytes() + kBuffers);
}

// A write of this thread's to a closed stderr, or past the limit on file sizes, leaves a signal pending. The
// snapshot would take it for the app's, and the app would die of it.
void drop_own_write_signals() {
  constexpr uint64_t kSignals = 1ULL << (SIGPIPE - 1) | 1ULL << (SIGXFSZ - 1);
  constexpr timespec kNow{};
  siginfo_t info{};
  while (syscall(SYS_rt_sigtimedwait, &kSignals, &info, &kNow, sizeof(kSignals)) > 0) {
    // Sent from outside, to an app that has it blocked.
    if (info.si_pid != getpid()) return static_cast<void>(kill(getpid(), info.si_signo));
  }
}

Error with_disk_advice(const Error& error) {
  if (!error.advice.empty()) return error;
  const bool full = error.os_error == ENOSPC || error.os_error == EDQUOT || error.os_error == EFBIG;
  return error.advise(
      fmt::format("{} {}, and ask again", full ? "make room in" : "check the memory and", settings().dir));
}

// Each step fail()s to refuse the checkpoint.
class Checkpoint {
 public:
  Checkpoint(Run& run, const Request& request, Observer& observer)
      : run_(run), request_(request), observer_(observer) {}

  void take() {
    refuse_if_blocked();
    plan_ = run_.plan(request_.exit).value();
    ranks_.agree_on(plan_);

    Frozen frozen(plan_.manifest.device);
    timing_.freeze_us = elapsed_us();
    open_image();
    ranks_.hold_messages();
    save_device_memory();
    suspend_device();

    Result<Snapshot> snapshot = snapshot_process();
    if (snapshot && std::holds_alternative<host::Restarted>(*snapshot)) {
      return go_on_after_restart(std::get<host::Restarted>(*snapshot), frozen);
    }

    ranks_.release_messages();
    const Status resumed = resume_device("checkpoint.resume");
    if (resumed) frozen.thaw();
    // The new image is in doubt, so it must not be announced, nor make older ones expire.
    if (backup_.copy_is_unreadable()) exit_without_device(resumed.error(), false);
    const Status saved = attempt([&] { finish_image(std::get<host::Taken>(*snapshot)); });
    if (!saved) observer_.refused(saved.error());
    if (!resumed) lose_device(resumed.error(), static_cast<bool>(saved));
  }

 private:
  uint64_t elapsed_us() const {
    return std::chrono::ceil<std::chrono::microseconds>(std::chrono::steady_clock::now() - request_.time)
        .count();
  }

  // Before anything is stopped or locked.
  static void refuse_if_blocked() {
    const std::vector<Error> blockers = all_blockers();
    if (!blockers.empty()) fail(blockers.front());
  }

  void open_image() {
    const bool hurry = request_.urgent && settings().compress.mode == Compression::Mode::fixed;
    const image::WriterOptions options{.folder = plan_.folder,
                                       .name = plan_.stem,
                                       .numbered = true,
                                       .sequence = plan_.sequence,
                                       .compression = hurry ? Compression{} : settings().compress,
                                       .base_chunks = plan_.base_chunks,
                                       .requested = request_.time};
    fault_point("checkpoint.open").value();
    Result<image::Writer> writer = image::Writer::create(options, plan_.manifest);
    if (!writer) fail(with_disk_advice(writer.error()));
    writer_.emplace(std::move(*writer));
    plan_.base_chunks = std::vector<Hash>();  // The writer has its own copy, which stays out of the image.
  }

  // A process that is about to exit gains nothing by staging.
  void save_device_memory() {
    const uint64_t spare = cuda::spare_host_memory().value();
    const uint64_t room = room_for_staging(spare);
    if (const Status saved = backup_.save(*writer_, request_.exit ? 0 : room); !saved) {
      fail(saved.error().os_error != 0 ? with_disk_advice(saved.error()) : saved.error());
    }
    if (const Status sound = backup_.verify_bases(); !sound) {
      run_.forget_base();
      fail(sound.error().advise("ask again, for a full image"));
    }
  }

  void suspend_device() {
    fault_point("checkpoint.suspend").value();
    const Status released = backup_.release();
    const auto failure = released ? suspension_.begin() : Suspension::Failure{released.error()};
    if (!failure) return;
    const Status runs_on = failure->device_lost ? failure->error : backup_.refill();
    if (runs_on) fail(failure->error);
    observer_.refused(Error(failure->error).advise("the program ends, so restart it from its last image"));
    writer_.reset();
    lose_device(runs_on.error(), false);
  }

  Status resume_device(std::string_view point, const std::string& gpu_map = {}) {
    if (Status injected = fault_point(point); !injected) return injected;
    if (Status resumed = suspension_.end(gpu_map); !resumed) return resumed;
    arm_suspend_at_exit();
    return backup_.refill();
  }

  Result<Snapshot> snapshot_process() {
    return attempt([&] {
      fault_point("checkpoint.snapshot").value();
      drop_own_write_signals();
      host::SnapshotOptions options{.run_lock = plan_.run_lock,
                                    .foreground = request_.exit,
                                    .own_descriptors = backup_.own_descriptors(),
                                    .own_memory = backup_.own_memory()};
      if (request_.exit) options.before_release = [this] { exit_if_saved(); };
      return host::snapshot(*writer_, options).value();
    });
  }

  // Threads are stopped, so the app never runs past its last image. Nor is the device taken back.
  void exit_if_saved() {
    end_stall();
    committed_ = writer_->commit();
    if (!committed_ || !announce({})) return;
    ranks_.finish();
    _exit(kExitCheckpointed);
  }

  void go_on_after_restart(const host::Restarted& restart, Frozen& frozen) {
    run_.restarted(plan_, restart.values.at(host::kImageKey));
    observer_.restarted(restart);
    const Status opened = backup_.restarted(restart.values.at(host::kImageKey), plan_.manifest);
    if (!opened) exit_without_device(opened.error(), false);
    if (const Status covered = suspension_.restarted(); !covered) exit_without_device(covered.error(), false);
    const auto gpu_map = restart.values.find(host::kGpuMapKey);
    const Status resumed =
        resume_device("restart.resume", gpu_map == restart.values.end() ? "" : gpu_map->second);
    if (!resumed) exit_without_device(resumed.error(), false);
    frozen.thaw();
    log_debug("restarted: the program runs again");
  }

  void finish_image(host::Taken& taken) {
    end_stall();
    if (taken.writer == 0) {
      if (!committed_) writer_->commit();
    } else {
      observer_.await(taken.ended.get());
      taken.wait();
    }
    announce([this] { observer_.await(ranks_.fd()); }).value();
  }

  void end_stall() {
    timing_.stall_us = elapsed_us();
    writer_->set_timing(timing_);
  }

  Status announce(const MpiJob::Action& await) {
    const Result<image::Written> written = writer_->outcome();
    if (!written) return with_disk_advice(written.error());
    if (Status usable = run_.check(plan_, *written); !usable) return usable;
    image::Manifest manifest = plan_.manifest;
    image::Written whole = *written;
    if (Status safe = ranks_.agree_on_images(manifest, whole, await); !safe) return safe;
    const store::Publication publication = run_.record(plan_, *written);
    manifest.in_set() ? ranks_.keep(to_bytes(publication)) : store::publish(publication);
    observer_.saved(manifest, whole);
    return {};
  }

  Run& run_;
  const Request& request_;
  Observer& observer_;
  MpiJob& ranks_ = mpi_job();  // In a program without MPI, its steps do nothing.
  Plan plan_;
  image::Timing timing_;
  std::optional<image::Writer> writer_;
  bool committed_ = false;  // Before an exit that another rank may yet refuse.
  cuda::MemoryBackup backup_;
  Suspension suspension_;
};

}  // namespace

void take_checkpoint(Run& run, const Request& request, Observer& observer) {
  const Status taken = attempt([&] { Checkpoint(run, request, observer).take(); });
  if (!taken) observer.refused(taken.error());
}

}  // namespace hkc::checkpoint
