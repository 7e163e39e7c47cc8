// One launch of a kernel, which its owner runs a few instructions at a time.
#pragma once

#include <cstdint>
#include <memory>

#include "softgpu/engine/launch_config.h"
#include "softgpu/engine/module.h"
#include "softgpu/engine/trap.h"

namespace softgpu {

class Scheduler;

class Launch {
 public:
  using State = LaunchState;

  // Fails if the shape or the parameters do not suit the kernel. Touches neither the Host nor the module's
  // mutable state, so any thread may call it.
  static hkc::Result<std::unique_ptr<Launch>> create(const Kernel& kernel, LaunchConfig config);

  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  // Runs until `budget` more thread-instructions have run (or up to 31 more: a warp's instruction is not
  // split), or to the end. The interleaving depends on the seed alone, not on how the run is cut into steps.
  State step(uint64_t budget);

  // From now on a CTA starts whenever fewer than `ctas` are resident, or none. Those that run stay.
  void set_room(uint32_t ctas);

  // Flips a bit in the first register that the next instruction reads. `lane` counts the lanes that will run
  // it, and both numbers wrap. Returns false if there is no such register.
  bool flip_register(uint64_t lane, uint64_t bit);

  State state() const;
  const Trap& trap() const;  // Once the state is kTrapped.
  const Counters& counters() const;

 private:
  explicit Launch(std::unique_ptr<Scheduler> scheduler);

  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace softgpu
