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
#include "src/image/preloaded.h"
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

// What staging device memory may take, if so much else needs room beside it. The buffers do too.
uint64_t room_for_staging(uint64_t spare, uint64_t beside) {
  constexpr uint64_t kBuffers = 256 << 20;
  return spare - std::min(spare, beside + kBuffers);
}

// The map is for the whole job, whose other processes may see other GPUs.
std::string own_part_of(std::string_view gpu_map, const std::vector<image::Gpu>& own) {
  std::string map;
  for (const std::string_view pair : host::files::split(gpu_map, ",")) {
    if (std::ranges::any_of(own, [&](const image::Gpu& gpu) { return pair.starts_with(gpu.uuid); }))
      map += fmt::format("{}{}", map.empty() ? "" : ",", pair);
  }
  return map;
}

std::string gpu_map_of(const std::optional<host::Restarted>& restart) {
  return restart && restart->values.contains(host::kGpuMapKey) ? restart->values.at(host::kGpuMapKey) : "";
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
  if (!is_suspended_) freeze();
  draft.manifest.device = summary_;
  draft.timing.freeze_us = draft.request.elapsed_us();
}

void DeviceParticipant::detach(Draft& draft) {
  if (!is_suspended_) {
    save_memory(draft);
    give_up_gpu();
  } else if (draft.writer) {
    backup_->add_to(*draft.writer);
  }
  draft.own_descriptors = backup_->own_descriptors();
  draft.own_memory = backup_->own_memory();
}

void DeviceParticipant::attach(Draft& draft) {
  if (draft.restart) {
    is_suspended_ = false;
    const auto& values = draft.restart->values;
    const uint64_t preloaded =
        values.contains(image::kPreloadedKey) ? std::stoull(values.at(image::kPreloadedKey)) : 0;
    backup_->restarted(values.at(host::kImageKey), draft.manifest, preloaded).value();
    suspension_.restarted();
    remnants_.reopen();
  }
  if (is_suspended_) return;
  if (stage_ == Stage::detached) fault_point(draft.restart ? "restart.resume" : "checkpoint.resume").value();
  take_gpu_back(own_part_of(gpu_map_of(draft.restart), summary_.gpus), draft.image_is_damaged);
}

void DeviceParticipant::resume(Draft&) {
  if (!is_suspended_) thaw();
}

Status DeviceParticipant::suspend() {
  if (is_suspended_) return {};
  if (const std::vector<Error> found = blockers(); !found.empty()) return found.front();
  Status suspended = attempt([&] {
    freeze();
    const uint64_t room = room_for_staging(cuda::spare_host_memory().value(), 0);
    backup_.emplace().save(nullptr, room).value();
    give_up_gpu();
  });
  is_suspended_ = static_cast<bool>(suspended);
  if (is_suspended_) return {};
  bool unreadable = false;
  take_gpu_back("", unreadable);
  thaw();
  return suspended;
}

Status DeviceParticipant::end_suspension(const std::string& gpu_map) {
  if (!is_suspended_) return {};
  const std::string map = own_part_of(gpu_map, summary_.gpus);
  remnants_.reopen();
  if (Status ended = suspension_.try_to_end(map); !ended) return ended;
  // Another process may have taken the memory since it was seen to be free. The copy is still whole.
  if (Status refilled = backup_->refill(); !refilled) {
    for (image::Gpu& gpu : summary_.gpus) {
      if (const size_t at = map.find(gpu.uuid + "="); at != std::string::npos)
        gpu.uuid = map.substr(at + gpu.uuid.size() + 1, gpu.uuid.size());
    }
    give_up_gpu();
    return refilled;
  }
  arm_suspend_at_exit();
  backup_.reset();
  stage_ = Stage::attached;
  is_suspended_ = false;
  thaw();
  return {};
}

void DeviceParticipant::freeze() {
  summary_ = cuda::freeze(settings().timeout).value();
  frozen_ = true;
}

// A process that is about to exit gains nothing by staging, and a snapshot in the background needs room too.
void DeviceParticipant::save_memory(Draft& draft) {
  const uint64_t spare = cuda::spare_host_memory().value();
  const uint64_t room = draft.request.exit ? 0 : room_for_staging(spare, host::likely_image_bytes());
  const Status saved = backup_.emplace().save(draft.writer ? &*draft.writer : nullptr, room);
  if (!saved) fail(saved.error().os_error != 0 ? with_disk_advice(saved.error()) : saved.error());
  // Before a kill there is no time to read the bases, and no program to refill.
  if (draft.request.urgent) return;
  if (const Status sound = backup_->verify_bases(); !sound) {
    draft.base_is_damaged = true;
    fail(sound.error().advise("ask again, for a full image"));
  }
}

void DeviceParticipant::give_up_gpu() {
  fault_point("checkpoint.suspend").value();
  stage_ = Stage::memory_released;
  backup_->release().value();
  suspension_.begin();
  stage_ = Stage::detached;
}

void DeviceParticipant::take_gpu_back(const std::string& gpu_map, bool& copy_is_unreadable) {
  const Stage stage = std::exchange(stage_, Stage::attached);
  suspension_.end(gpu_map);
  if (stage == Stage::detached) arm_suspend_at_exit();
  const Status refilled = stage == Stage::attached ? Status() : backup_->refill();
  copy_is_unreadable = backup_ && backup_->copy_is_unreadable();
  // A clone that is still writing has the staged pages for itself.
  backup_.reset();
  refilled.value();
}

void DeviceParticipant::thaw() {
  if (std::exchange(frozen_, false)) cuda::thaw();
}

// A supervisor must be able to tell a fault of the GPU from a request to exit, from a restart that was
// refused, and from a damaged image.
void end_without_device(const Draft& draft, const Error& why, bool image_is_safe) {
  end_without_device(why, !draft.restart && !draft.image_is_damaged, image_is_safe);
}

void end_without_device(const Error& why, bool is_gpu_fault, bool image_is_safe) {
  if (is_gpu_fault) {
    leave_frozen_gpu();
    // This may end the process.
    jobs::report_gpu_fault("the driver did not give the GPU back: " + why.what);
  }
  log_error("the driver will not run the program again: {}; {}", why.message(),
            image_is_safe ? "go on from that image with hkc-restart" : "its earlier images are unchanged");
  leave_frozen_gpu();
  _exit(image_is_safe ? kExitCheckpointed : kExitFailure);
}

}  // namespace hkc::checkpoint
