// The GPU's part in a checkpoint.
//
//   quiesce  Freezes the kernels, and keeps the program's threads out of the driver.
//   detach   Saves the memory that hkc copies itself, and has the driver give up the GPU.
//   attach   Has the driver take the GPU back, and refills that memory.
//   resume   Submits the frozen work again.
#pragma once

#include <optional>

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

 private:
  // How far detach() has come.
  enum class Stage { attached, memory_released, detached };

  void save_memory(Draft& draft);

  bool frozen_ = false;
  std::vector<image::Gpu> gpus_;
  Stage stage_ = Stage::attached;
  std::optional<cuda::MemoryBackup> backup_;
  Suspension suspension_;
};

// Ends the process, after attach() has failed for this reason.
[[noreturn]] void end_without_device(const Draft& draft, const Error& why, bool image_is_safe);

}  // namespace hkc::checkpoint
