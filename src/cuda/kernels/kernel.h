// One of the app's kernels in one context.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx-inject/rewrite.h"
#include "src/cuda/kernels/launch_history.h"
#include "src/cuda/kernels/shape.h"
#include "src/driver/driver.h"

namespace hkc::cuda {

// A __constant__ variable and the variants' copy of it.
struct ConstantCopy {
  CUdeviceptr original = 0;
  CUdeviceptr copy = 0;
  uint64_t bytes = 0;
};

// A kernel's variants, as the driver has them. They never change, so they are read without the lock.
struct LoadedVariants {
  ptx::Variants layout;  // Without the PTX.
  CUmodule module = nullptr;
  CUfunction run = nullptr;
  CUfunction resume = nullptr;  // Null if the kernel can only drain.
  std::vector<ConstantCopy> constants;
  uint32_t registers = 0;  // Of the variant that has fewer.
  uint32_t static_shared_bytes = 0;
  uint32_t cta_threads = 0;
};

class Kernel {
 public:
  enum class State { unprepared, preparing, prepared };

  explicit Kernel(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  LaunchHistory& history() { return history_; }

  State state() const { return state_; }
  void begin_preparing() { state_ = State::preparing; }
  void finish_preparing(std::optional<LoadedVariants> variants, Error reason);

  // Null if it has none.
  const LoadedVariants* variants() const { return variants_ ? &*variants_ : nullptr; }
  ptx::Freeze freeze() const { return variants_ ? variants_->layout.plan.freeze : ptx::Freeze::original; }
  // Why it does not resume in flight.
  const Error& reason() const { return reason_; }
  // Whether a stop can end a launch part-way. If not, the launch either runs to its end or is skipped.
  bool can_resume() const { return variants_ && variants_->resume != nullptr; }
  // It freezes in flight, and its CTAs may wait for each other.
  bool ctas_wait() const { return variants_ && variants_->layout.plan.waits; }
  // All its CTAs stop at one grid barrier, and resume by a cooperative launch.
  bool stops_as_grid() const { return variants_ && variants_->layout.plan.stops_as_grid; }
  // A CTA that found no slot would run on, and could wait for ever for one that did.
  bool needs_slots_for_all() const { return ctas_wait() || stops_as_grid(); }
  // It may wait in a loop that no stop ends.
  bool may_spin() const {
    if (stops_as_grid()) return variants_->layout.plan.spins_between_barriers;
    return freeze() == ptx::Freeze::drain && variants_->layout.plan.loops;
  }
  // It may wait for another kernel, or for the host.
  bool may_wait() const { return may_spin() || ctas_wait(); }

  // No more of a launch's CTAs than this can be resident at once. These two need variants.
  uint64_t most_resident(const GpuLimits& gpu, const Shape& shape) const;
  // The bytes that the slots of all of those take.
  uint64_t pool_bytes(const GpuLimits& gpu, const Shape& shape) const;

  // Whether the user has yet to hear how to make it freeze.
  bool has_advice_to_give() const { return !advised_ && !reason_.advice.empty(); }
  void note_advice_given() { advised_ = true; }

  // What has been read from the driver, each when it was first needed. `epoch` is
  // Modules::attributes_epoch().
  CUfunction original() const { return original_; }
  void set_original(CUfunction original) { original_ = original; }
  const LaunchLimits& limits() const { return limits_; }
  bool has_limits_of(uint64_t epoch) const { return limits_epoch_ == epoch; }
  void set_limits(const LaunchLimits& limits, uint64_t epoch);
  const std::optional<std::vector<ptx::Parameter>>& parameters() const { return parameters_; }
  void set_parameters(std::vector<ptx::Parameter> parameters) { parameters_ = std::move(parameters); }

 private:
  std::string name_;
  State state_ = State::unprepared;
  std::optional<LoadedVariants> variants_;
  Error reason_;
  bool advised_ = false;
  LaunchHistory history_;

  CUfunction original_ = nullptr;
  LaunchLimits limits_;
  uint64_t limits_epoch_ = 0;
  std::optional<std::vector<ptx::Parameter>> parameters_;
};

}  // namespace hkc::cuda
