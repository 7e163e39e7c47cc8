// One launch of a kernel, which its owner runs a few instructions at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "softgpu/engine/module.h"

namespace softgpu {

class Grid;

// The size of the zeroed device memory that grid.sync() needs.
inline constexpr uint64_t kGridWorkspaceBytes = 64;

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;  // Laid out as Kernel::parameters says; Kernel::parameter_bytes long.

  // Chooses the poison, the window bases and the interleaving. Give each launch another.
  uint64_t seed = 0;
  // At most this many CTAs run at once, until Launch::set_room() says otherwise.
  uint32_t resident_ctas = 4;
  // If set, the seed picks the order in which CTAs start. Otherwise it is that of their linear ids.
  bool shuffles_ctas = false;
  // A cooperative launch has all its CTAs resident, and needs kGridWorkspaceBytes at `grid_workspace`.
  bool cooperative = false;
  uint64_t grid_workspace = 0;

  uint32_t multiprocessors = 4;  // For %smid and %nsmid.
  uint64_t grid_id = 0;          // For %gridid.
  uint64_t clock = 0;            // Where %clock64 and %globaltimer start. They tick once a warp instruction.
};

// An instruction counts once for each thread that reaches it, whether or not its guard holds.
struct Counters {
  uint64_t instructions = 0;
  uint64_t global_loads = 0;  // Threads' ld instructions that read global memory.
  uint64_t barriers = 0;      // Threads' arrivals at CTA barriers.
  uint64_t ctas_started = 0;
  uint64_t ctas_finished = 0;
};

struct Trap {
  enum class Kind {
    kIllegalAddress,
    kMisalignedAddress,
    kDivergence,          // At a .uni or aligned instruction, or a member mask that is not honoured.
    kDeadlock,            // Every live thread of a CTA waits.
    kUnsupported,         // An instruction, modifier or symbol that the engine does not know.
    kIllegalInstruction,  // A bad operand value: a barrier number, a branch index, a function pointer.
    kStackOverflow,
    kAssert,  // `what` is the text that CUDA prints.
    kTrapInstruction,
  };

  Kind kind = Kind::kTrapInstruction;
  std::string what;
  std::string kernel;
  Dim3 cta;
  Dim3 thread;
  uint32_t line = 0;  // In the PTX.

  // All of the above, on one line.
  std::string message() const;
};

class Launch {
 public:
  enum class State { kRunning, kFinished, kTrapped };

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

  State state() const;
  const Trap& trap() const;  // Once the state is kTrapped.
  const Counters& counters() const;

 private:
  explicit Launch(std::unique_ptr<Grid> grid);

  std::unique_ptr<Grid> grid_;
};

}  // namespace softgpu
