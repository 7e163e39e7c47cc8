#include "src/checkpoint/device/participant.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/fault.h"
#include "src/base/log.h"
#include "src/checkpoint/device/suspend_at_exit.h"
#include "src/checkpoint/disk_advice.h"
#include "src/cuda/device.h"
#include "src/driver/real_dlsym.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/jobs/gpu_fault.h"

namespace hkc::checkpoint {
namespace {

// A program that is linked with libhkc.so, not given it as a preload, may reach libc or the driver first.
bool hooks_come_first() {
  const auto is_from = [](const char* symbol, std::initializer_list<std::string_view> libraries) {
    Dl_info found{};
    if (dladdr(driver::real_dlsym()(RTLD_DEFAULT, symbol), &found) == 0) return false;
    const std::string_view path = found.dli_fname;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return std::ranges::any_of(libraries,
                               [&](std::string_view library) { return name.starts_with(library); });
  };
  static const bool first = !is_from("dlsym", {"libc.so", "libdl.so"}) && !is_from("cuInit", {"libcuda.so"});
  return first;
}

// What staging device memory may take. The buffers need room too, and so does a snapshot in the background.
uint64_t room_for_staging(uint64_t spare) {
  constexpr uint64_t kBuffers = 256 << 20;
  return spare - std::min(spare, host::likely_image_bytes() + kBuffers);
}

// The map is for the whole job, whose other processes may see other GPUs.
std::string gpu_map_of(const std::optional<host::Restarted>& restart, const std::vector<image::Gpu>& own) {
  if (!restart || !restart->values.contains(host::kGpuMapKey)) return "";
  std::string map;
  for (const std::string_view pair : host::files::split(restart->values.at(host::kGpuMapKey), ",")) {
    if (std::ranges::any_of(own, [&](const image::Gpu& gpu) { return pair.starts_with(gpu.uuid); }))
      map += fmt::format("{}{}", map.empty() ? "" : ",", pair);
  }
  return map;
}

}  // namespace

std::vector<Error> DeviceParticipant::blockers() const {
  std::vector<Error> found = cuda::blockers();
  if (!hooks_come_first()) {
    found.insert(found.begin(), error("libhkc.so was loaded too late to see the program's calls")
                                    .advise("link the program with -lhkc first, or start it with 'hkc run'"));
  }
  return found;
}

uint64_t DeviceParticipant::likely_bytes() const { return cuda::activity(false).device_bytes; }

void DeviceParticipant::quiesce(Draft& draft) {
  fault_point("checkpoint.freeze").value();
  draft.manifest.device = cuda::freeze(settings().timeout).value();
  frozen_ = true;
  gpus_ = draft.manifest.device.gpus;
  draft.timing.freeze_us = draft.request.elapsed_us();
}

void DeviceParticipant::detach(Draft& draft) {
  save_memory(draft);
  fault_point("checkpoint.suspend").value();
  stage_ = Stage::memory_released;
  backup_->release().value();
  suspension_.begin();
  stage_ = Stage::detached;
  draft.own_descriptors = backup_->own_descriptors();
  draft.own_memory = backup_->own_memory();
}

// A process that is about to exit gains nothing by staging.
void DeviceParticipant::save_memory(Draft& draft) {
  const uint64_t spare = cuda::spare_host_memory().value();
  const Status saved = backup_.emplace().save(draft.writer ? &*draft.writer : nullptr,
                                              draft.request.exit ? 0 : room_for_staging(spare));
  if (!saved) fail(saved.error().os_error != 0 ? with_disk_advice(saved.error()) : saved.error());
  if (const Status sound = backup_->verify_bases(); !sound) {
    draft.base_is_damaged = true;
    fail(sound.error().advise("ask again, for a full image"));
  }
}

void DeviceParticipant::attach(Draft& draft) {
  const Stage stage = std::exchange(stage_, Stage::attached);
  if (draft.restart) {
    backup_->restarted(draft.restart->values.at(host::kImageKey), draft.manifest).value();
    suspension_.restarted();
  }
  if (stage == Stage::detached) fault_point(draft.restart ? "restart.resume" : "checkpoint.resume").value();
  suspension_.end(gpu_map_of(draft.restart, gpus_));
  if (stage == Stage::detached) arm_suspend_at_exit();
  if (stage != Stage::attached) {
    const Status refilled = backup_->refill();
    draft.image_is_damaged = backup_->copy_is_unreadable();
    refilled.value();
  }
  backup_.reset();
}

void DeviceParticipant::resume(Draft&) {
  if (std::exchange(frozen_, false)) cuda::thaw();
}

void end_without_device(const Draft& draft, const Error& why, bool image_is_safe) {
  // A supervisor must be able to tell a fault of the GPU from a request to exit, from a restart that was
  // refused, and from a damaged image. Its report may end the process.
  if (!draft.restart && !draft.image_is_damaged) {
    leave_frozen_gpu();
    jobs::report_gpu_fault("the driver did not give the GPU back: " + why.what);
  }
  log_error("the driver will not run the program again: {}; {}", why.message(),
            image_is_safe ? "go on from that image with hkc-restart" : "its earlier images are unchanged");
  leave_frozen_gpu();
  _exit(image_is_safe ? kExitCheckpointed : kExitFailure);
}

}  // namespace hkc::checkpoint
