// One of the app's kernels in one context, and its launches.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ptx-inject/rewrite.h"
#include "src/cuda/gate.h"
#include "src/cuda/length.h"
#include "src/driver/driver.h"

namespace hkc::cuda {

struct Pinned;

struct Shape {
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint32_t shared_bytes = 0;

  bool operator==(const Shape&) const = default;
  uint64_t ctas() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint64_t cta_threads() const { return uint64_t{block[0]} * block[1] * block[2]; }
  uint64_t threads() const { return ctas() * cta_threads(); }
};

// A __constant__ variable and the variants' copy of it.
struct Mirror {
  CUdeviceptr original = 0;
  CUdeviceptr copy = 0;
  uint64_t bytes = 0;
};

// A kernel's variants, as the driver has them.
struct Loaded {
  ptx::Variants layout;  // Without the PTX.
  CUmodule module = nullptr;
  CUfunction run = nullptr;
  CUfunction resume = nullptr;  // Null if the kernel can only drain.
  std::vector<Mirror> mirrors;
  uint32_t registers = 0;  // Of the variant that has fewer.
  uint32_t static_shared_bytes = 0;
  uint32_t cta_threads = 0;
};

// What both the original and its variants can be launched with.
struct Limits {
  uint32_t cta_threads = 0;
  uint32_t shared_bytes = 0;

  bool allow(const Shape& shape) const {
    return shape.threads() > 0 && shape.grid[0] <= 0x7fffffff && shape.grid[1] <= 65535 &&
           shape.grid[2] <= 65535 && shape.block[0] <= 1024 && shape.block[1] <= 1024 &&
           shape.block[2] <= 64 && shape.cta_threads() <= cta_threads && shape.shared_bytes <= shared_bytes;
  }
};

struct Kernel {
  enum class State { unseen, preparing, prepared };

  std::string name;
  State state = State::unseen;
  CUfunction original = nullptr;                          // Null until we need it.
  std::optional<std::vector<ptx::Parameter>> parameters;  // Read when an original is first held.
  std::optional<Loaded> variants;
  Error reason;  // Why it does not resume in flight. Its advice, if any, is given once it has run for long.
  bool warned = false;

  Limits limits;
  uint64_t limits_epoch = 0;  // Ledger::attributes_epoch when they were read.
  LengthEstimate length;
  // What its launches take if they are short. At first a driver's whole queue of them counts as little.
  Clock::duration usual_time = std::chrono::microseconds(250);
  uint64_t host_writes_seen = 0;  // Ledger::host_writes at its last launch.

  // Launches that may be long are timed. While that may yet prove the kernel short, it is on trial.
  unsigned timed_launches = 0;
  bool last_was_long = false;
  Clock::time_point trial_end;

  // The last shape that was found within the limits, and the pool that it needs.
  Shape checked;
  uint64_t pool_bytes = 0;

  bool is_on_trial() const { return timed_launches > 0 && !last_was_long && Clock::now() < trial_end; }
  ptx::Freeze freeze() const { return variants ? variants->layout.plan.freeze : ptx::Freeze::original; }
  // It may be waiting for another kernel, or for the host.
  bool may_wait() const { return may_spin() || (variants && variants->layout.plan.waits); }
  // The same, and no stop ends that.
  bool may_spin() const { return freeze() == ptx::Freeze::drain && variants->layout.plan.loops; }
};

// A saved CTA.
struct Slot {
  std::shared_ptr<Pinned> buffer;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// What is left of a frozen launch: linear CTA ids, those with a slot first.
struct Progress {
  std::vector<uint32_t> ctas;
  std::vector<Slot> slots;
  uint32_t seats = 0;  // As in WorkList.
};

// A launch of a kernel that has variants, with all that it takes to make it again.
struct Launch {
  std::shared_ptr<Kernel> kernel;
  Shape shape;
  std::vector<std::byte> arguments;  // The variant's parameter block.
  uint64_t ticket = 0;
  uint64_t seq = 0;
  Clock::duration expected{0};  // Kernel::usual_time when it was submitted.
  bool follows_write = false;
  bool looks_short = false;
  bool is_timed = false;     // It counts among its kernel's timed launches.
  bool may_be_long = false;  // And it can be frozen, so it is worth protecting.
  bool as_original = false;
  bool replayed = false;
  std::unique_ptr<Progress> progress;  // Null until it is frozen part-way.

  LengthEstimate::Inputs inputs() const { return {shape.threads(), arguments, follows_write}; }
  void stop_timing() { kernel->timed_launches -= std::exchange(is_timed, false); }
  uint64_t physical_ctas() const { return progress ? progress->ctas.size() : shape.ctas(); }
};

}  // namespace hkc::cuda
