// The SOFTGPU_* variables, as docs/reference/softgpu.md describes them.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "softgpu/driver/core/refusal.h"

namespace softgpu::driver {

// The hardware and its driver: what can be different after a restart.
struct Machine {
  uint64_t devices = 1;
  uint64_t sm = 80;
  std::string name = "softgpu";
  uint64_t memory = uint64_t{16} << 30;
  uint64_t uuid_seed = 0;
  uint64_t driver_version = CUDA_VERSION;
  std::vector<uint64_t> taken;  // Bytes that other processes have, by ordinal.

  CUuuid uuid(uint64_t ordinal) const;
  // The memory of that device, less what other processes have.
  uint64_t room_on(const CUuuid& device) const;
};

struct FailingCall {
  std::string name;
  uint64_t nth = 0;  // 0: every time.
  uint64_t seen = 0;
};

// The ways in which a real driver might serve the checkpoint calls.
struct CheckpointStyle {
  enum class Placement { kFixed, kNoReplace, kHint, kMove };
  enum class Calls { kLibc, kSyscall, kRaw };
  enum class Loss { kNone, kMemory, kMappings };

  Placement placement = Placement::kFixed;  // How Restore gets its addresses back.
  Calls calls = Calls::kLibc;               // How mmap and munmap reach the kernel.
  Loss loss = Loss::kNone;                  // What a Checkpoint that fails half-way has given up.
  bool placeholders = false;
  bool slowly = false;
  bool on_callers_thread = false;
};

struct Flip {
  bool in_register = false;
  uint64_t at = 0;     // In instructions.
  uint64_t place = 0;  // An allocation or a lane.
  uint64_t bit = 0;
  std::vector<uint64_t> passes;
  std::string pass_file;  // Empty: every pass flips, or this one has been counted.
};

struct Controls {
  Machine machine;
  uint64_t seed = 0;
  uint64_t queue = 0;  // 0: each stream has a queue of its own.
  bool load_waits = false;
  bool alloc_waits = false;
  bool eager_loading = false;
  bool mps = false;
  bool stats = false;
  bool shuffles_ctas = false;
  uint64_t fewest_resident = 2;
  uint64_t most_resident = 4;
  double link_bytes_per_second = 0;  // 0: no limit.
  std::vector<FailingCall> failing_calls;
  std::string hanging_call;
  CheckpointStyle checkpoint;
  uint64_t own_memory = 0;
  std::string restored_folder;
  std::optional<uint64_t> fault_at;
  std::optional<Flip> flip;
  std::optional<uint64_t> hold_at;
  std::deque<uint64_t> later_holds;

  std::string problem;  // What was wrong with the variables, if anything. cuInit reports it.
};

// Read at first use. The driver crosses off faults and holds as they happen.
Controls& controls();

// The machine as it is now: the environment, overridden by the file that SOFTGPU_MACHINE names. Throws a
// hkc::Failure if either is bad.
Machine read_machine();

// A well-mixed number that depends on both arguments.
uint64_t mix(uint64_t seed, uint64_t value);

}  // namespace softgpu::driver
