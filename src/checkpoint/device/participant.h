// The GPU's part in a checkpoint.
//
//   quiesce  Freezes the kernels, and keeps the program's threads out of the driver.
//   detach   Saves the memory that hkc copies itself, and has the driver give up the GPU.
//   attach   Has the driver take the GPU back, and refills that memory.
//   resume   Submits the frozen work again.
//
// `hkc suspend` takes the first two steps with no image, and `hkc resume` the last two. A checkpoint in
// between finds the device detached and leaves it so, except in a process that is restarted from its image.
#pragma once

#include <optional>

#include "src/checkpoint/device/remnants.h"
#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/participant.h"
#include "src/cuda/backends/backup.h"

namespace hkc::checkpoint {

class DeviceParticipant final : public Participant {
 public:
  std::vector<Error> blockers() const override;
  uint64_t likely_bytes() const override;
  void quiesce(Draft& draft) override;
  void detach(Draft& draft) override;
  void attach(Draft& draft) override;
  void resume(Draft& draft) override;

  // Between checkpoints. Each of these two returns an error if it has left things as they were, and fail()s
  // if the driver will not run the program again. `gpu_map` is as for cuda::resume().
  Status suspend();
  Status end_suspension(const std::string& gpu_map);
  // While it is suspended; see remnants.h.
  void close_devices() { remnants_.close(); }
  bool is_suspended() const { return is_suspended_; }
  // As of the last freeze.
  const image::DeviceSummary& summary() const { return summary_; }

 private:
  // How far detach() has come.
  enum class Stage { attached, memory_released, detached };

  void freeze();
  void save_memory(Draft& draft);
  void give_up_gpu();
  void take_gpu_back(const std::string& gpu_map, bool& copy_is_unreadable);
  void thaw();

  bool frozen_ = false;
  bool is_suspended_ = false;
  image::DeviceSummary summary_;
  Stage stage_ = Stage::attached;
  std::optional<cuda::MemoryBackup> backup_;
  Suspension suspension_;
  Remnants remnants_;
};

// Ends the process, after the driver has failed to give the GPU back for this reason.
[[noreturn]] void end_without_device(const Error& why, bool is_gpu_fault, bool image_is_safe);
// The same after attach().
[[noreturn]] void end_without_device(const Draft& draft, const Error& why, bool image_is_safe);

}  // namespace hkc::checkpoint
